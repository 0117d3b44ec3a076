//! The ready-made models.

mod language;
mod vision;
mod word2vec;
