//! Making pictures.
