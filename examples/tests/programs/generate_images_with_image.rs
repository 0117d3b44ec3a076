//! `generate_images`.
