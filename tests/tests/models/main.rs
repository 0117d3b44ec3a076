//! The ready-made models.

mod detection;
mod generative;
mod language;
mod segmentation;
mod vision;
mod word2vec;
