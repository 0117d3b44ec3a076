//! The ready-made models.

mod language;
mod vision;
