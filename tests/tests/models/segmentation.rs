//! The segmentation models.
