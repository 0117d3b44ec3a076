//! A training step of the detector and the U-Net on the device.
