//! The recurrent part of an LSTM, over a whole sequence.
//!
//! The input's share of the gates needs no recurrence, so the caller computes it with one product. The
//! gates are in PyTorch's order: input, forget, cell, output.

use super::{companion, holds, ranked, same_device, shaped};
use crate::device::on;
use crate::{Array, DType, Precision, Result, ensure};

/// Every array is contiguous, and `f32` but for the lengths. With `T` steps, a batch of `B` and `H` units:
///
/// - `projected`, `gates` (after their activations) and `dgates` (before them) are `[T, B, 4H]`.
/// - `states` and `dstates` are `[2, T + 1, B, H]`: hidden, then cell. Step `t` reads slot `t` and writes
///   slot `t + 1`; in reverse, steps run from the last, read slot `t + 1` and write slot `t`.
/// - A row whose length is `t` or less skips step `t`: its state is copied, its gates and `dgates` are 0.
pub(crate) trait Kernels {
    /// `initial` is `[2, B, H]`, and is copied to the slot that the first step reads.
    fn lstm(
        &self,
        states: &mut Array,
        gates: &mut Array,
        projected: &Array,
        initial: &Array,
        lstm: Lstm<'_>,
    ) -> Result<()>;

    /// `dinitial` is `[2, B, H]`, and includes what `dstates` holds for the first slot.
    fn lstm_grad(
        &self,
        dgates: &mut Array,
        dinitial: &mut Array,
        dstates: &Array,
        states: &Array,
        gates: &Array,
        lstm: Lstm<'_>,
    ) -> Result<()>;
}

/// The recurrent weight and the settings of one direction of one layer.
#[derive(Clone, Copy, Debug)]
pub struct Lstm<'a> {
    /// `[4H, H]`.
    pub weight: &'a Array,
    /// Each row's number of steps, as `[B]` of `u32`. Without it, all rows take every step.
    pub lengths: Option<&'a Array>,
    /// Whether the steps run from last to first.
    pub reverse: bool,
    /// How exactly to multiply.
    pub precision: Precision,
}

impl Lstm<'_> {
    /// Calls `run` with the sizes of the states and the arrays checked against `gates` and packed.
    fn prepared<T>(self, gates: &Array, run: impl FnOnce([usize; 4], Lstm<'_>) -> Result<T>) -> Result<T> {
        holds(gates, DType::F32, "input")?;
        let [steps, batch, width] = ranked(gates, "input")?;
        ensure!(
            steps > 0 && width % 4 == 0,
            "the input {:?} needs at least one step and four gates",
            gates.dims()
        );
        let weight = &companion(self.weight, gates, &[width, width / 4], "recurrent weight")?
            .into_factor(self.precision)?;
        let lengths = self.lengths.map(|lengths| {
            holds(lengths, DType::U32, "lengths")?;
            same_device(gates, lengths)?;
            shaped(lengths, &[batch], "lengths")?;
            lengths.contiguous()
        });
        run([2, steps + 1, batch, width / 4], Lstm { weight, lengths: lengths.transpose()?.as_ref(), ..self })
    }
}

/// Runs the steps from `initial`, `[2, B, H]`. Gives the states, `[2, T + 1, B, H]`, and the gates.
pub fn lstm(projected: &Array, initial: &Array, lstm: Lstm<'_>) -> Result<(Array, Array)> {
    lstm.prepared(projected, |dims, lstm| {
        let initial = companion(initial, projected, &[2, dims[2], dims[3]], "initial state")?;
        let projected = projected.widened()?.contiguous()?;
        let (mut states, mut gates) =
            (projected.allocate_beside(&dims, DType::F32)?, projected.allocate_alike()?);
        if !gates.is_empty() {
            on!(gates.device()).lstm(&mut states, &mut gates, &projected, &initial, lstm)?;
        }
        Ok((states, gates))
    })
}

/// The gradients of [`lstm`] for the projected input and for the initial state.
pub fn lstm_grad(dstates: &Array, states: &Array, gates: &Array, lstm: Lstm<'_>) -> Result<(Array, Array)> {
    lstm.prepared(gates, |dims, lstm| {
        let (dstates, states) =
            (companion(dstates, gates, &dims, "gradient")?, companion(states, gates, &dims, "states")?);
        let gates = gates.contiguous()?;
        let mut dgates = gates.allocate_alike()?;
        let mut dinitial = gates.allocate_beside(&[2, dims[2], dims[3]], DType::F32)?;
        if !gates.is_empty() {
            on!(gates.device()).lstm_grad(&mut dgates, &mut dinitial, &dstates, &states, &gates, lstm)?;
        }
        Ok((dgates, dinitial))
    })
}
