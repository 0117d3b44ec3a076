//! The ready-made models.

mod vision;
