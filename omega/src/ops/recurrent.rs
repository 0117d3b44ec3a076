//! One direction of one recurrent layer, over a whole sequence.
//!
//! A state is `[parts, batch, hidden]`: the hidden values and, for an LSTM, the cell's. A run keeps every
//! state in `[parts * (steps + 1), batch, hidden]`, where slot `t` of a part lies before step `t` in the
//! sequence, whichever way the steps go.

use omega_kernels::ops::lstm::{self, Lstm};
use omega_kernels::{Array, DType, Device, Precision};

use super::Fused;
use crate::tape::watch;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, apply, as_one, given};
use crate::tensor::DynTensor;

/// What one step computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

/// One direction of one layer. Each pair is for the input, then for the hidden values.
pub(crate) struct Recurrence {
    pub step: CellKind,
    pub weights: [DynTensor; 2],
    pub biases: Option<[DynTensor; 2]>,
    pub reverse: bool,
}

/// The inputs are the input's share of the gates, the recurrent weight, the first state and the lengths.
#[derive(Debug)]
struct FusedLstm {
    reverse: bool,
}

impl FusedLstm {
    fn with<'a>(&self, weight: &'a Array, lengths: Option<&'a Array>, precision: Precision) -> Lstm<'a> {
        Lstm { weight, lengths, reverse: self.reverse, precision }
    }
}

impl Op for FusedLstm {
    fn name(&self) -> &'static str {
        "lstm"
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let settings = self.with(pass.input(1), pass.optional(3), pass.precision());
        let (states, gates) = lstm::lstm(pass.input(0), pass.input(2), settings)?;
        pass.save_inputs();
        pass.save_output();
        pass.save_extra(&gates);
        let dims = states.dims();
        states.reshape(&[2 * dims[1], dims[2], dims[3]])
    }

    /// Only the plain form reads the first input.
    fn before_backward(&self, pass: &mut Backward<'_>, grad: DynTensor) -> DynTensor {
        if !pass.is_recorded() {
            pass.release_input(0);
        }
        grad
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if pass.is_recorded() {
            return pass.through(grad, |inputs| {
                let [projected, weight, first] = [0, 1, 2].map(|i| inputs.required(i));
                CellKind::Lstm.scan(projected, (weight, None), first, inputs.optional(3), self.reverse)
            });
        }
        let (states, weight, steps) = (pass.output(), pass.input(1), pass.dims(0)[0]);
        let dims = [2, steps + 1, grad.raw_size(1), grad.raw_size(2)];
        let (dgates, dfirst) = lstm::lstm_grad(
            &grad.array.reshape(&dims)?,
            &states.array.reshape(&dims)?,
            pass.extra(),
            self.with(&weight.array, pass.array(3), pass.precision()),
        )?;
        let dgates = DynTensor::from_array(dgates);
        let read = states.narrow(0, usize::from(self.reverse), steps);
        pass.give(1, || dgates.to_rows().transpose().matmul(&read.to_rows()));
        pass.give(0, || dgates);
        pass.give_array(2, dfirst);
        Ok(())
    }
}

impl CellKind {
    /// The next state, from the input's and the hidden values' shares of the gates.
    #[track_caller]
    fn next(self, input: &DynTensor, recurrent: &DynTensor, state: &DynTensor) -> DynTensor {
        match self {
            Self::Tanh => (input + recurrent).tanh().unsqueeze(0),
            Self::Relu => (input + recurrent).relu().unsqueeze(0),
            Self::Gru => {
                let width = state.raw_size(2);
                let [reset, update] =
                    (input.narrow(1, 0, 2 * width) + recurrent.narrow(1, 0, 2 * width)).sigmoid().chunks();
                let new = (input.narrow(1, 2 * width, width) + reset * recurrent.narrow(1, 2 * width, width))
                    .tanh();
                (state - &new) * update + new
            }
            Self::Lstm => {
                let [admit, forget, new, output] = (input + recurrent).chunks();
                let cell = forget.sigmoid() * state.select(0, 1) + admit.sigmoid() * new.tanh();
                DynTensor::stack(&[&(output.sigmoid() * cell.tanh()), &cell], 0)
            }
        }
    }

    /// Every state, in ordinary ops. A row keeps its state through the steps beyond its length.
    #[track_caller]
    fn scan(
        self,
        projected: &DynTensor,
        (weight, bias): (&DynTensor, Option<&DynTensor>),
        first: &DynTensor,
        lengths: Option<&DynTensor>,
        reverse: bool,
    ) -> DynTensor {
        let (steps, mut states) = (projected.raw_size(0), vec![first.clone()]);
        let live = lengths.map(|lengths| lengths.live_steps(steps));
        for taken in 0..steps {
            let (at, state) = (if reverse { steps - 1 - taken } else { taken }, &states[taken]);
            let recurrent = state.select(0, 0).linear(weight, bias, Fused::NONE);
            let next = self.next(&projected.select(0, at), &recurrent, state);
            states.push(match &live {
                Some(live) => live.select(0, at).where_(&next, state),
                None => next,
            });
        }
        if reverse {
            states.reverse();
        }
        let dims = [first.raw_size(0) * (steps + 1), first.raw_size(1), first.raw_size(2)];
        DynTensor::stack(&states.iter().collect::<Vec<_>>(), 1).reshape(&dims)
    }
}

impl Recurrence {
    /// The hidden values after each step of `x`, `[steps, batch, in]`, and each part of the last state.
    #[track_caller]
    pub fn run(
        &self,
        x: &DynTensor,
        first: &DynTensor,
        lengths: Option<&DynTensor>,
    ) -> (DynTensor, Vec<DynTensor>) {
        let (&Self { step, reverse, .. }, bias) =
            (self, |i: usize| self.biases.as_ref().map(|biases| &biases[i]));
        let inputs =
            [Some(x), Some(first), lengths, Some(&self.weights[0]), Some(&self.weights[1]), bias(0), bias(1)];
        // A program has one op for each result, whatever the number of steps.
        let recorded = |output: usize| {
            as_one(
                "recurrent layer",
                || OpKind::Recurrent { step, reverse, output }.into(),
                &inputs,
                move |x| {
                    let (weights, biases) = (
                        [3, 4].map(|i| given(x, i).clone()),
                        x[5].map(|_| [5, 6].map(|i| given(x, i).clone())),
                    );
                    let (outputs, mut last) =
                        Self { step, weights, biases, reverse }.run(given(x, 0), given(x, 1), x[2]);
                    output.checked_sub(1).map_or(outputs, |part| last.swap_remove(part))
                },
            )
        };
        match recorded(0) {
            Some(outputs) => (outputs, (1..=first.raw_size(0)).filter_map(recorded).collect()),
            None => self.run_projected(&self.project(x), first, lengths),
        }
    }

    /// The input's share of the gates. A GRU's reset gate scales the recurrent bias, so only there is that left out.
    #[track_caller]
    pub fn project(&self, x: &DynTensor) -> DynTensor {
        let bias = self.biases.as_ref().map(|[input, recurrent]| match self.step {
            CellKind::Gru => input.clone(),
            _ => input + recurrent,
        });
        x.linear(&self.weights[0], bias.as_ref(), Fused::NONE)
    }

    /// [`run`](Self::run), from what [`project`](Self::project) gave.
    #[track_caller]
    pub fn run_projected(
        &self,
        projected: &DynTensor,
        first: &DynTensor,
        lengths: Option<&DynTensor>,
    ) -> (DynTensor, Vec<DynTensor>) {
        let (Self { step, weights: [_, weight], biases, reverse }, steps) = (self, projected.raw_size(0));
        let bias = biases.as_ref().filter(|_| *step == CellKind::Gru).map(|[_, recurrent]| recurrent);
        let states = if steps == 0 {
            // The empty sum is 0, and keeps the result on the tape.
            first + projected.sum_all()
        } else if *step == CellKind::Lstm {
            apply(FusedLstm { reverse: *reverse }, &[Some(projected), Some(weight), Some(first), lengths])
        } else {
            step.scan(projected, (weight, bias), first, lengths, *reverse)
        };
        let (written, end) = if *reverse { (0, 0) } else { (1, steps) };
        let last = (0..first.raw_size(0)).map(|part| states.select(0, part * (steps + 1) + end));
        (states.narrow(0, written, steps), last.collect())
    }
}

impl DynTensor {
    /// For these lengths, whether each row takes each step: `[steps, batch, 1]`. No length may exceed `steps`.
    #[track_caller]
    pub(crate) fn live_steps(&self, steps: usize) -> Self {
        let positions = Self::arange(steps + 1, DType::U32, self.device());
        if self.device() == Device::CPU {
            let longest = watch::unrecorded(|| self.to_vec::<u32>()).into_iter().max().unwrap_or(0);
            crate::error::require!(
                longest as usize <= steps,
                "a length of {longest} is more than the input's {steps} steps"
            );
        }
        // On a GPU, the lookup reports such a length with no wait.
        let lengths = positions.index_select(0, self);
        positions.narrow(0, 0, steps).reshape(&[steps, 1, 1]).lt(&lengths.unsqueeze(1))
    }
}
