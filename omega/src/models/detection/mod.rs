//! Finding objects in pictures.
