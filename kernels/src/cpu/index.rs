//! Reading and adding at given positions.

use super::Cpu;
use super::moves::add_run;
use super::strided::read_run;
use super::threads::{self, Shared};
use super::types::{Number, by_number, by_size};
use crate::items::from_fn;
use crate::ops::index::{Kernels, out_of_range};
use crate::{Array, Result};

impl Kernels for Cpu {
    fn gather(&self, picked: &mut Array, table: &Array, index: &Array) -> Result<()> {
        let index = Index::checked(index, table.dims()[1])?;
        by_size!(table.dtype, |T| gather::<T>(picked.host_mut(), table.host(), &index));
        Ok(())
    }

    fn scatter_add(&self, table: &mut Array, picked: &Array, index: &Array) -> Result<()> {
        let index = Index::checked(index, table.dims()[1])?;
        by_number!(picked.dtype, |T| scatter_add::<T>(table.host_mut(), picked.host(), &index));
        Ok(())
    }
}

/// Positions `[outer, count, inner]` along an axis of `len`.
struct Index<'a> {
    positions: &'a [u32],
    strides: [usize; 3],
    outer: usize,
    count: usize,
    inner: usize,
    len: usize,
}

impl<'a> Index<'a> {
    fn checked(index: &'a Array, len: usize) -> Result<Self> {
        let [outer, count, inner] = from_fn(|axis| index.dims()[axis]);
        let strides = from_fn(|axis| if index.dims()[axis] == 1 { 0 } else { index.strides()[axis] });
        let this = Self { positions: index.host(), strides, outer, count, inner, len };
        let distinct = |axis: usize| 0..if strides[axis] == 0 { 1 } else { index.dims()[axis] };
        for o in distinct(0) {
            for j in distinct(1) {
                if let Some(position) =
                    distinct(2).map(|i| this.at(o, j, i)).find(|&position| position >= len)
                {
                    return Err(out_of_range(position as u32, len));
                }
            }
        }
        Ok(this)
    }

    #[inline]
    fn at(&self, o: usize, j: usize, i: usize) -> usize {
        self.positions[o * self.strides[0] + j * self.strides[1] + i * self.strides[2]] as usize
    }

    fn picks_whole_rows(&self) -> bool {
        self.strides[2] == 0
    }
}

fn gather<T: Copy + Send + Sync>(picked: &mut [T], table: &[T], index: &Index<'_>) {
    let Index { outer, count, inner, len, .. } = *index;
    threads::for_rows([picked], outer * count, inner + 8, |rows, [picked]| {
        let (mut o, mut j) = (rows.start / count, rows.start % count);
        for row in picked.chunks_exact_mut(inner) {
            let table = &table[o * len * inner..];
            if index.picks_whole_rows() {
                read_run(row, &table[index.at(o, j, 0) * inner..], 1);
            } else {
                for (i, out) in row.iter_mut().enumerate() {
                    *out = table[index.at(o, j, i) * inner + i];
                }
            }
            (o, j) = if j + 1 == count { (o + 1, 0) } else { (o, j + 1) };
        }
    });
}

/// Each task owns some rows of the table and adds what falls in them, in order, so no sum depends on timing.
fn scatter_add<T: Number>(table: &mut [T], picked: &[T], index: &Index<'_>) {
    let Index { outer, count, inner, len, .. } = *index;
    // Tasks that share an outer position all read its indices, which pays only if each stands for a long row.
    let most = if index.picks_whole_rows() && inner >= 16 { outer * len } else { outer };
    let tasks = threads::task_count(picked.len(), 2).min(most).min(threads::count());
    let table = Shared::new(table);
    threads::run(tasks, |task| {
        let rows = threads::part(outer * len, tasks, task);
        // SAFETY: no two tasks have a row in common.
        let own = unsafe { table.slice(rows.start * inner..rows.end * inner) };
        for o in rows.start / len..rows.end.div_ceil(len) {
            for (j, values) in picked[o * count * inner..].chunks_exact(inner).take(count).enumerate() {
                let start_of = |i| {
                    let row = o * len + index.at(o, j, i);
                    rows.contains(&row).then(|| (row - rows.start) * inner)
                };
                if !index.picks_whole_rows() {
                    for (i, &value) in values.iter().enumerate() {
                        if let Some(start) = start_of(i) {
                            own[start + i] = own[start + i].plus(value);
                        }
                    }
                } else if let Some(start) = start_of(0) {
                    add_run(&mut own[start..start + inner], values, 1);
                }
            }
        }
    });
}
