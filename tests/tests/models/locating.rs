//! The values that `tools/detection.py` stored.

use omega::prelude::*;
use safetensors::SafeTensors;

pub fn stored_dyn(name: &str) -> DynTensor {
    let file = SafeTensors::deserialize(include_bytes!("stored/detection.safetensors")).unwrap();
    let view = file.tensor(name).unwrap();
    DynTensor::from_vec(
        view.data().as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect(),
        view.shape(),
    )
    .unwrap()
}

#[track_caller]
pub fn stored<S: Shape>(name: &str) -> Tensor<S> {
    stored_dyn(name).into_typed().unwrap()
}

#[track_caller]
pub fn assert_stored(name: &str, found: &[impl Into<f64> + Copy], tolerance: f64) {
    let expected = stored_dyn(name).to_vec::<f32>();
    assert_eq!(found.len(), expected.len(), "{name}");
    for (i, (found, expected)) in found.iter().map(|&x| x.into()).zip(expected).enumerate() {
        assert!((found - f64::from(expected)).abs() <= tolerance, "{name}[{i}] is {found}, not {expected}");
    }
}
