//! Data parallelism. The scenarios run on threads here, and on processes in `with_mpi`.

mod collectives;
mod failures;
mod gradients;
mod training;
#[cfg(feature = "mpi")]
mod with_mpi;

use omega::Module;

/// The bits of every parameter and buffer.
fn bits(model: &impl Module) -> Vec<u32> {
    let params = model.named_params().into_iter().map(|(_, param)| param.value());
    let values = params.chain(model.named_buffers().into_iter().map(|(_, buffer)| buffer.value()));
    values.flat_map(|value| value.cast(omega::DType::F32).to_vec::<f32>()).map(f32::to_bits).collect()
}

/// Panics unless every replica has these same words.
fn assert_same_on_all(replica: &omega::parallel::Replica, words: &[u32]) -> omega::Result<()> {
    let own: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    assert!(replica.gather(&own)?.iter().all(|other| *other == own), "the replicas' bits differ");
    Ok(())
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32], what: &str) {
    let scale = wanted.iter().fold(1e-3, |most, value| value.abs().max(most));
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= 2e-5 * scale, "{what}: {found} is not {wanted}");
    }
}
