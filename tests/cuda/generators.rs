//! A training step of each generative model and classifier on the device.
