//! `cifar`.
