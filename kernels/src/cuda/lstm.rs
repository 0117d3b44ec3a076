//! An LSTM's steps, each as one product and one elementwise kernel.

use super::reduce::folded_dims;
use super::{Argument, Gemm, Gpu, Grid, Kernel, Matrices, Plain, Ptr, Source, source};
use crate::ops::lstm::{Kernels, Lstm};
use crate::ops::moves::Kernels as _;
use crate::{Array, Result};

static SOURCE: Source = source!("lstm.cu", "functions.cuh");
static STEP: Kernel = Kernel::new(&SOURCE, "lstm_step");
static STEP_GRAD: Kernel = Kernel::new(&SOURCE, "lstm_step_grad");

#[derive(Clone, Copy)]
#[repr(C)]
struct TimeStep {
    lengths: Ptr,
    time: usize,
    batch: usize,
    units: usize,
    to_cell: usize,
}

impl Plain for TimeStep {}

impl TimeStep {
    fn grid(&self) -> Grid {
        Grid::covering(self.batch * self.units)
    }

    fn state(&self, states: &Array, slot: usize) -> Ptr {
        states.ptr().add::<f32>(slot * self.batch * self.units)
    }

    fn gates(&self, gates: &Array) -> Ptr {
        gates.ptr().add::<f32>(self.time * self.batch * 4 * self.units)
    }
}

/// The steps in the order in which they run, each with the slot that it reads and the slot that it writes.
fn steps(gates: &Array, lstm: Lstm<'_>) -> impl DoubleEndedIterator<Item = (TimeStep, usize, usize)> + use<> {
    let ([count, batch, width], lengths, reverse) = (folded_dims(gates), lstm.lengths.raw(), lstm.reverse);
    let units = width / 4;
    (0..count).map(move |turn| {
        let time = if reverse { count - 1 - turn } else { turn };
        let step = TimeStep { lengths, time, batch, units, to_cell: (count + 1) * batch * units };
        (step, time + usize::from(reverse), time + usize::from(!reverse))
    })
}

impl Kernels for Gpu {
    fn lstm(
        &self,
        states: &mut Array,
        gates: &mut Array,
        projected: &Array,
        initial: &Array,
        lstm: Lstm<'_>,
    ) -> Result<()> {
        let [count, batch, width] = folded_dims(gates);
        let (units, first_slot) = (width / 4, if lstm.reverse { count } else { 0 });
        self.copy(&mut states.narrow(1, first_slot, 1)?, &initial.reshape(&[2, 1, batch, units])?)?;
        let weight = Matrices::columns(lstm.weight.ptr(), units);
        for (step, reads, writes) in steps(gates, lstm) {
            let (before, gates) = (step.state(states, reads), step.gates(gates));
            let (share, hidden) = (Matrices::rows(gates, width), Matrices::rows(before, units));
            self.gemm(Gemm::new(share, hidden, weight, [batch, width, units], lstm.precision))?;
            self.launch(
                &STEP,
                step.grid(),
                (step.state(states, writes), gates, step.gates(projected), before, step),
            )?;
        }
        Ok(())
    }

    fn lstm_grad(
        &self,
        dgates: &mut Array,
        dinitial: &mut Array,
        dstates: &Array,
        states: &Array,
        gates: &Array,
        lstm: Lstm<'_>,
    ) -> Result<()> {
        let [count, batch, width] = folded_dims(gates);
        let (units, last_slot) = (width / 4, if lstm.reverse { 0 } else { count });
        self.copy(&mut dinitial.reshape(&[2, 1, batch, units])?, &dstates.narrow(1, last_slot, 1)?)?;
        let (carried, weight) =
            (Matrices::rows(dinitial.ptr(), units), Matrices::rows(lstm.weight.ptr(), units));
        for (step, reads, writes) in steps(gates, lstm).rev() {
            let (dgates, dbefore) = (step.gates(dgates), step.state(dstates, reads));
            let (before, after) = (step.state(states, reads), step.state(states, writes));
            self.launch(
                &STEP_GRAD,
                step.grid(),
                (dgates, carried.ptr, dbefore, before, after, step.gates(gates), step),
            )?;
            let share = Gemm::new(
                carried,
                Matrices::rows(dgates, width),
                weight,
                [batch, units, width],
                lstm.precision,
            );
            self.gemm(Gemm { beta: 1.0, ..share })?;
        }
        Ok(())
    }
}
