//! The ready-made models.

mod detection;
mod generative;
mod language;
mod locating;
mod segmentation;
mod vision;
mod word2vec;
