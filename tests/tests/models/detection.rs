//! The detection models.
