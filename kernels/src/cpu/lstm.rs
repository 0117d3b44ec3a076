//! The LSTM's recurrence. At each step, a task multiplies and then updates the cells of its own units.
//! A large batch is instead cut into bands of rows, which go through all the steps without waiting for each other.

use super::Cpu;
use super::bf16::{PackedRight, PairUnit, as_factors};
use super::gemm::{
    Blocks, Finish, Matrix, PanelLayout, Right, Scratch, TILE_ROWS, Target, Tiling, Update, blocks,
    multiply_by_dots, prefetch, share, suits_dots, threads_for, try_run,
};
use super::simd::{Math, Simd, for_lanes, with_simd};
use super::threads::{self, Shared};
use crate::items::{MapItems, from_fn};
use crate::ops::lstm::{Kernels, Lstm};
use crate::{Array, Precision, Result};
use std::ops::Range;

const GATES: usize = 4;

/// How many rows ahead a task fetches its cells, which are short runs far apart.
const LEAD: usize = 2;

struct Sequence<'a> {
    steps: usize,
    batch: usize,
    units: usize,
    lengths: Option<&'a [u32]>,
    reverse: bool,
    weight: &'a [f32],
    precision: Precision,
    pair_unit: Option<PairUnit>,
    bands: usize,
    unit_blocks: Blocks,
    row_parts: usize,
    is_parallel: bool,
}

/// Some rows and units of one band's step.
struct Cells {
    band_start: usize,
    /// Counted from the band's start.
    rows: Range<usize>,
    block: usize,
    units: Range<usize>,
}

impl Cells {
    /// Its rows in the `index`th of several stacked batches.
    fn rows_in(&self, index: usize, batch: usize) -> Range<usize> {
        let start = index * batch + self.band_start;
        start + self.rows.start..start + self.rows.end
    }

    fn gate_columns(&self, gate: usize, units: usize) -> Range<usize> {
        gate * units + self.units.start..gate * units + self.units.end
    }
}

/// The recurrent weight in panels, for each block of units and each gate.
struct Packed {
    values: Scratch,
    len: usize,
}

impl<'a> Sequence<'a> {
    fn new(gates: &Array, lstm: Lstm<'a>) -> Self {
        let (steps, batch, units) = (gates.dims()[0], gates.dims()[1], gates.dims()[2] / GATES);
        let (threads, width) = (threads_for((batch + 4) * GATES * units * units), Tiling::current().width);
        // Each band reads the whole weight at each step, which takes this many rows to pay for.
        let (bands, threads) = if batch >= threads * width { (threads, 1) } else { (1, threads) };
        let unit_blocks = blocks(units, units.div_ceil(threads).clamp(width, 64), width);
        let row_parts = threads.div_ceil(unit_blocks.count()).min(batch.div_ceil(TILE_ROWS));
        let (lengths, weight) = (lstm.lengths.map(Array::host), lstm.weight.host());
        Self {
            steps,
            batch,
            units,
            lengths,
            reverse: lstm.reverse,
            weight,
            precision: lstm.precision,
            pair_unit: PairUnit::for_product(lstm.precision),
            bands,
            unit_blocks,
            row_parts,
            is_parallel: threads > 1,
        }
    }

    /// The step that runs in `turn`, and the slots that it reads and writes.
    fn step(&self, turn: usize) -> [usize; 3] {
        if self.reverse {
            let step = self.steps - 1 - turn;
            [step, step + 1, step]
        } else {
            [turn, turn, turn + 1]
        }
    }

    fn skips(&self, row: usize, step: usize) -> bool {
        self.lengths.is_some_and(|lengths| lengths[row] as usize <= step)
    }

    fn for_bands(&self, task: impl Fn(&Range<usize>) -> Result<()> + Sync) -> Result<()> {
        try_run(self.bands, |index| task(&share(self.batch, self.bands, index, 2)))
    }

    /// A band's elements in the `index`th of several stacked batches with rows of this width.
    fn elements(&self, band: &Range<usize>, index: usize, width: usize) -> Range<usize> {
        (index * self.batch + band.start) * width..(index * self.batch + band.end) * width
    }

    fn for_cells(&self, band: &Range<usize>, task: impl Fn(Cells) + Sync) {
        let count = self.unit_blocks.count() * self.row_parts;
        let tasks = if self.is_parallel { count } else { 1 };
        threads::run(tasks, |own| {
            for index in share(count, tasks, own, 1) {
                let (block, rows) =
                    (index / self.row_parts, share(band.len(), self.row_parts, index % self.row_parts, 2));
                task(Cells { band_start: band.start, rows, block, units: self.unit_blocks.get(block) });
            }
        });
    }

    /// The weights that lead through `gate` to a block of units, or in the backward pass from it.
    fn weights(&self, block: usize, gate: usize, is_backward: bool) -> Matrix<'a> {
        let units = self.units;
        let square = Matrix::by_rows(&self.weight[gate * units * units..], [units, units], units);
        if is_backward { square } else { square.transposed() }.block(0..units, self.unit_blocks.get(block))
    }

    fn pack(&self, is_backward: bool) -> Result<Packed> {
        let (len, count) = (
            PanelLayout::packed([self.units, self.unit_blocks.size()]).len(),
            self.unit_blocks.count() * GATES,
        );
        let mut values = Scratch::new(count * len)?;
        threads::for_rows([&mut values[..]], count, len, |own, [values]| {
            for (index, buffer) in own.zip(values.chunks_exact_mut(len)) {
                PackedRight::pack(
                    self.pair_unit,
                    buffer,
                    self.weights(index / GATES, index % GATES, is_backward),
                );
            }
        });
        Ok(Packed { values, len })
    }

    fn panels<'p>(&self, packed: &'p Packed, cells: &Cells, gate: usize) -> PackedRight<'p> {
        let values = &packed.values[(cells.block * GATES + gate) * packed.len..];
        PackedRight::new(self.pair_unit, values, [self.units, cells.units.len()])
    }

    /// A buffer for [`as_factors`] of `len` values.
    fn rounding_buffer(&self, len: usize) -> Result<Scratch> {
        Scratch::new(if self.precision == Precision::Bf16 { len } else { 0 })
    }

    /// A contiguous array as a matrix with its last axis as columns.
    fn rows_of<'v>(array: &'v Array) -> Matrix<'v> {
        let columns = array.dims()[array.rank() - 1];
        Matrix::by_rows(array.host(), [array.len() / columns, columns], columns)
    }
}

impl Kernels for Cpu {
    fn lstm(
        &self,
        states: &mut Array,
        gates: &mut Array,
        projected: &Array,
        initial: &Array,
        lstm: Lstm<'_>,
    ) -> Result<()> {
        let sequence = Sequence::new(gates, lstm);
        let Sequence { steps, batch, units, .. } = sequence;
        let (slot_len, projected) = (batch * units, Sequence::rows_of(projected));
        let (hidden, cell) = states.host_mut::<f32>().split_at_mut((steps + 1) * slot_len);
        let slot = |index: usize| index * slot_len..(index + 1) * slot_len;
        let (initial, first) = (initial.host::<f32>(), sequence.step(0)[1]);
        hidden[slot(first)].copy_from_slice(&initial[slot(0)]);
        cell[slot(first)].copy_from_slice(&initial[slot(1)]);

        // A single step of a few rows, as in sampling, would not pay for packing.
        let hidden_rows = Matrix::by_rows(initial, [batch, units], units);
        let is_brief = steps == 1 && suits_dots(hidden_rows, Right::F32(sequence.weights(0, 0, false)));
        let packed = (!is_brief).then(|| sequence.pack(false)).transpose()?;
        let gates = Target::packed(gates.host_mut(), projected.dims());
        let stacks = [hidden, cell].map_items(Shared::new);
        sequence.for_bands(|band| {
            let (dims, mut rounded) = ([band.len(), units], sequence.rounding_buffer(band.len() * units)?);
            for turn in 0..steps {
                let [step, from, to] = sequence.step(turn);
                let [hidden, cell] = stacks.map_items(|stack| {
                    // SAFETY: each band has its own rows, and the slots differ.
                    let [old, new] = [from, to]
                        .map_items(|slot| unsafe { stack.slice(sequence.elements(band, slot, units)) });
                    (&*old, Target::packed(new, dims))
                });
                let [factors, old_hidden, old_cell] =
                    [as_factors(lstm.precision, hidden.0, &mut rounded), hidden.0, cell.0]
                        .map_items(|values| Matrix::by_rows(values, dims, units));
                sequence.for_cells(band, |cells| {
                    let (rows, left) =
                        (cells.rows_in(step, batch), factors.block(cells.rows.clone(), 0..units));
                    let mut own_gates = from_fn(|gate| {
                        let columns = cells.gate_columns(gate, units);
                        let finish = Finish {
                            residual: Some(projected.block(rows.clone(), columns.clone())),
                            ..Finish::default()
                        };
                        // SAFETY: each task has its own cells, and each gate its own columns.
                        let mut sums = unsafe { gates.claim(rows.clone(), columns) };
                        if let Some(packed) = &packed {
                            let update = Update { finish, ..Update::default() };
                            sequence.panels(packed, &cells, gate).multiply(&mut sums, left, &update);
                        } else {
                            multiply_by_dots(
                                &mut sums,
                                left,
                                Right::F32(sequence.weights(cells.block, gate, false)),
                            );
                            finish.apply(&mut sums, None);
                        }
                        sums
                    });
                    let old = [old_hidden, old_cell]
                        .map_items(|old| old.block(cells.rows.clone(), cells.units.clone()));
                    // SAFETY: each task has its own cells.
                    let mut new = [&hidden.1, &cell.1]
                        .map_items(|new| unsafe { new.claim(cells.rows.clone(), cells.units.clone()) });
                    for (index, row) in cells.rows_in(0, batch).enumerate() {
                        let (gates, new) = (rows_mut(&mut own_gates, index), rows_mut(&mut new, index));
                        if sequence.skips(row, step) {
                            gates.into_iter().for_each(|gate| gate.fill(0.0));
                            new.into_iter()
                                .zip(old)
                                .for_each(|(new, old)| new.copy_from_slice(old.row(index)));
                        } else {
                            with_simd!(|s| advance(s, gates, new, old[1].row(index), units));
                        }
                    }
                });
            }
            Ok(())
        })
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
        let sequence = Sequence::new(gates, lstm);
        let Sequence { steps, batch, units, .. } = sequence;
        let [dstates, states, gates] = [dstates, states, gates].map_items(Sequence::rows_of);
        let (packed, dgates, width) = (sequence.pack(true)?, Shared::new(dgates.host_mut()), GATES * units);
        // It carries the state's gradient from step to step.
        let mut carried = Target::packed(dinitial.host_mut(), [2 * batch, units]);
        carried.fill(0.0);

        sequence.for_bands(|band| {
            let (dims, mut rounded) = ([band.len(), width], sequence.rounding_buffer(band.len() * width)?);
            // Each round completes the gradient of one slot, then takes it through the cells that wrote that slot.
            for round in (0..=steps).rev() {
                let later = (round < steps).then(|| sequence.step(round)[0]);
                let current = round.checked_sub(1).map(|turn| sequence.step(turn));
                let slot = current.map_or(sequence.step(0)[1], |[.., to]| to);
                let [later_dgates, current_dgates] =
                    [later, current.map(|[step, ..]| step)].map_items(|step| {
                        // SAFETY: each band has its own rows, and the steps differ.
                        unsafe {
                            dgates.slice(step.map_or(0..0, |step| sequence.elements(band, step, width)))
                        }
                    });
                let later_dgates = as_factors(lstm.precision, later_dgates, &mut rounded);
                let later = later.map(|_| Matrix::by_rows(later_dgates, dims, width));
                let current = current.map(|step| (step, Target::packed(current_dgates, dims)));
                sequence.for_cells(band, |cells| {
                    let stacked = |part: usize, slot: usize| cells.rows_in(part * (steps + 1) + slot, batch);
                    // SAFETY: each task has its own cells.
                    let mut own = [0, 1].map_items(|part| unsafe {
                        carried.claim(cells.rows_in(part, batch), cells.units.clone())
                    });
                    for (gate, later) in (0..GATES).filter_map(|gate| Some((gate, later?))) {
                        let left = later.block(cells.rows.clone(), gate * units..(gate + 1) * units);
                        sequence.panels(&packed, &cells, gate).multiply(
                            &mut own[0],
                            left,
                            &Update::accumulating(true),
                        );
                    }
                    for (part, own) in own.iter_mut().enumerate() {
                        let residual = Some(dstates.block(stacked(part, slot), cells.units.clone()));
                        Finish { residual, ..Finish::default() }.apply(own, None);
                    }
                    let Some(([step, from, to], dgates)) = &current else { return };
                    let columns: [_; GATES] = from_fn(|gate| cells.gate_columns(gate, units));
                    let gates = columns
                        .clone()
                        .map_items(|columns| gates.block(cells.rows_in(*step, batch), columns));
                    // SAFETY: each task has its own cells, and each gate its own columns.
                    let mut dgates =
                        columns.map(|columns| unsafe { dgates.claim(cells.rows.clone(), columns) });
                    let cell =
                        [from, to].map_items(|&slot| states.block(stacked(1, slot), cells.units.clone()));
                    for (index, row) in cells.rows_in(0, batch).enumerate() {
                        let (dgates, carried) = (rows_mut(&mut dgates, index), rows_mut(&mut own, index));
                        if sequence.skips(row, *step) {
                            dgates.into_iter().for_each(|dgate| dgate.fill(0.0));
                        } else {
                            let (gates, cell) =
                                (gates.map(|gate| gate.row(index)), cell.map(|cell| cell.row(index)));
                            with_simd!(|s| retreat(s, dgates, carried, gates, cell, units));
                        }
                    }
                });
            }
            Ok(())
        })
    }
}

fn rows_mut<'a, const N: usize>(targets: &'a mut [Target<'_>; N], row: usize) -> [&'a mut [f32]; N] {
    targets.each_mut().map_items(|target| target.row(row))
}

/// Activates the gates, and makes the new state.
#[inline(always)]
fn advance<S: Simd>(
    s: S,
    gates: [&mut [f32]; GATES],
    [hidden, cell]: [&mut [f32]; 2],
    old_cell: &[f32],
    units: usize,
) {
    let [input, forget, candidate, output] = gates;
    for_lanes!(s, cell.len(), |at, n| {
        for state in [hidden.as_ptr(), cell.as_ptr()] {
            prefetch(state.wrapping_add(LEAD * units + at));
        }
        let (admitted, kept) = (s.sigmoid(s.get(input, at, n)), s.sigmoid(s.get(forget, at, n)));
        let (proposed, shown) = (s.tanh(s.get(candidate, at, n)), s.sigmoid(s.get(output, at, n)));
        s.set(input, at, n, admitted);
        s.set(forget, at, n, kept);
        s.set(candidate, at, n, proposed);
        s.set(output, at, n, shown);
        s.set(cell, at, n, s.mul_add(admitted, proposed, kept * s.get(old_cell, at, n)));
    });
    for_lanes!(s, cell.len(), |at, n| s.set(
        hidden,
        at,
        n,
        s.get(output, at, n) * s.tanh(s.get(cell, at, n))
    ));
}

/// The gradient of [`advance`]. It leaves the old cell's gradient in `dcell`, and 0 in `dhidden`.
#[inline(always)]
fn retreat<S: Simd>(
    s: S,
    dgates: [&mut [f32]; GATES],
    [dhidden, dcell]: [&mut [f32]; 2],
    gates: [&[f32]; GATES],
    [old_cell, cell]: [&[f32]; 2],
    units: usize,
) {
    let one = s.splat(1.0);
    for_lanes!(s, cell.len(), |at, n| {
        prefetch(old_cell.as_ptr().wrapping_add(LEAD * units + at));
        for (gate, dgate) in gates.iter().zip(&dgates) {
            prefetch(gate.as_ptr().wrapping_add(LEAD * GATES * units + at));
            prefetch(dgate.as_ptr().wrapping_add(LEAD * GATES * units + at));
        }
        let (input, forget) = (s.get(gates[0], at, n), s.get(gates[1], at, n));
        let (candidate, output) = (s.get(gates[2], at, n), s.get(gates[3], at, n));
        let (squashed, dh) = (s.tanh(s.get(cell, at, n)), s.get(dhidden, at, n));
        let dc = s.mul_add(dh * output, one - squashed * squashed, s.get(dcell, at, n));
        s.set(dgates[0], at, n, dc * candidate * input * (one - input));
        s.set(dgates[1], at, n, dc * s.get(old_cell, at, n) * forget * (one - forget));
        s.set(dgates[2], at, n, dc * input * (one - candidate * candidate));
        s.set(dgates[3], at, n, dh * squashed * output * (one - output));
        s.set(dcell, at, n, dc * forget);
        s.set(dhidden, at, n, s.zero());
    });
}
