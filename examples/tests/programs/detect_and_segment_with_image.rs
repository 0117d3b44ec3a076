//! `detect` and `segment`.
