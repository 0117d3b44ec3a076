//! The generative models.
