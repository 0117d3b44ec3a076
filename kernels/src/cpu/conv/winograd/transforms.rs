//! Moving images and kernels into planes and back, a vector of channels at a time.

use super::lines::{self, square, square_by_rows};
use super::planes::{Planes, spread};
use super::{Images, SIDE, TILE, Tiles};
use crate::Result;
use crate::cpu::finite::{FiniteCheck, NonFinite};
use crate::cpu::gemm::{Finish, LINE, Matrix, Scratch, Target, copy, prefetch, try_run};
use crate::cpu::simd::{Simd, for_lanes, with_simd};
use crate::cpu::threads::{self, Shared};
use crate::items::{MapItems, from_fn};
use std::hint::black_box;
use std::ops::Range;

/// Steps through one place in each plane, and fetches a later place there: 36 streams are too many for the
/// processor's own prefetcher.
struct Cursor {
    place: *mut f32,
    step: usize,
    lead: usize,
}

impl Cursor {
    #[inline(always)]
    fn new(place: *const f32, step: usize, lead: usize) -> Self {
        // A step that it could see through, the compiler would turn into 72 addresses on the stack.
        Self { place: place.cast_mut(), step: black_box(step), lead }
    }

    #[inline(always)]
    fn next(&mut self) -> *mut f32 {
        let place = self.place;
        prefetch(place.wrapping_add(self.lead));
        self.place = place.wrapping_add(self.step);
        place
    }
}

/// Transforms the 6 x 6 inputs of each tile in `range` into a row of `planes`.
pub(super) fn spread_inputs(
    buffer: &mut [f32],
    planes: Planes,
    images: Images<'_>,
    tiles: Tiles,
    range: Range<usize>,
) {
    spread_tiles(buffer, planes, images, range, |job| {
        with_simd!(|s| job.run(
            s,
            tiles,
            #[inline(always)]
            |line| lines::inputs(s, line)
        ));
    });
}

/// Transforms the 4 x 4 output gradients of each tile in `range` into a row of `planes`.
pub(super) fn spread_gradients(
    buffer: &mut [f32],
    planes: Planes,
    images: Images<'_>,
    tiles: Tiles,
    range: Range<usize>,
) {
    spread_tiles(buffer, planes, images, range, |job| {
        with_simd!(|s| job.run(
            s,
            tiles,
            #[inline(always)]
            |line| lines::outputs_transposed(s, line)
        ));
    });
}

fn spread_tiles(
    buffer: &mut [f32],
    planes: Planes,
    images: Images<'_>,
    range: Range<usize>,
    run: impl Fn(Spread<'_>) + Sync,
) {
    assert!(buffer.len() >= planes.len() && range.len() == planes.rows && images.channels <= planes.columns);
    let (buffer, zeros) = (Shared::new(buffer), &vec![0.0; images.channels]);
    threads::for_ranges(planes.rows, 64 * images.channels, |rows| {
        run(Spread { buffer, planes, images, zeros, first_tile: range.start, rows });
    });
}

/// One task's rows of planes that fit their buffer.
struct Spread<'a> {
    buffer: Shared<'a, f32>,
    planes: Planes,
    images: Images<'a>,
    /// Stands in for the pixels outside the image.
    zeros: &'a [f32],
    first_tile: usize,
    rows: Range<usize>,
}

impl Spread<'_> {
    #[inline(always)]
    fn run<S: Simd, const FROM: usize>(
        &self,
        s: S,
        tiles: Tiles,
        line: impl Fn([S::V; FROM]) -> [S::V; SIDE] + Copy,
    ) {
        let (Images { values, size, channels, padding }, planes) = (self.images, self.planes);
        let next_tile = TILE * channels;
        for row in self.rows.clone() {
            let [image, top, left] = tiles.corner(self.first_tile + row);
            let mut pixels = [[self.zeros.as_ptr(); FROM]; FROM];
            for (i, pixels) in pixels.iter_mut().enumerate() {
                let y = (top + i).wrapping_add_signed(-padding[0]);
                if y < size[0] {
                    let line = &values[(image * size[0] + y) * size[1] * channels..][..size[1] * channels];
                    for (j, pixel) in pixels.iter_mut().enumerate() {
                        let x = (left + j).wrapping_add_signed(-padding[1]);
                        if x < size[1] {
                            *pixel = line.as_ptr().wrapping_add(x * channels);
                        }
                    }
                }
            }
            for chunk in 0..planes.chunks() {
                let columns = planes.columns_of(chunk, channels);
                let to = self.buffer.as_ptr().wrapping_add(planes.start(0, chunk) + row * planes.chunk);
                for_lanes!(s, columns.len(), |at, n| {
                    let (pixels, mut to) = (
                        black_box(&pixels),
                        Cursor::new(to.wrapping_add(at), planes.plane_step, planes.chunk),
                    );
                    square(
                        s,
                        // SAFETY: each pointer is to one pixel's channels, or to as many zeros.
                        #[inline(always)]
                        |i, j| unsafe {
                            let from = pixels[i][j].add(columns.start + at);
                            if j + TILE >= FROM {
                                prefetch(from.wrapping_add(next_tile));
                            }
                            s.read_some(from, n)
                        },
                        line,
                        // SAFETY: the planes fit the buffer and are whole vectors wide, and this row is this task's.
                        #[inline(always)]
                        |_, _, v| unsafe { s.write(to.next(), v) },
                    );
                });
            }
        }
    }
}

/// Transforms nine matrices, one for each tap, into panelled `planes`, on up to `threads`.
pub(super) fn spread_kernels(
    values: &mut [f32],
    planes: Planes,
    taps: &[Matrix<'_>; 9],
    threads: usize,
) -> Result<()> {
    assert!(values.len() >= planes.len());
    let (tasks, values) = (threads.min(planes.chunks()), Shared::new(values));
    try_run(tasks, |task| {
        let mut buffer = Scratch::new(taps_len(planes))?;
        for chunk in threads::part(planes.chunks(), tasks, task) {
            gather_taps(&mut buffer, planes, taps, chunk);
            // SAFETY: the planes fit `values`, and each task has its own chunks.
            unsafe { transform_taps(values, planes, chunk, &buffer, Next::Rows(taps)) };
        }
        Ok(())
    })
}

/// [`spread_kernels`] on this thread, from what [`gather_taps`] made of each chunk.
pub(super) fn spread_gathered_kernels(values: &mut [f32], planes: Planes, gathered: &[f32]) {
    assert!(values.len() >= planes.len());
    for chunk in 0..planes.chunks() {
        let taps = &gathered[chunk * taps_len(planes)..];
        // SAFETY: the planes fit `values`, which nothing else uses.
        unsafe { transform_taps(Shared::new(values), planes, chunk, taps, Next::Gathered) };
    }
}

/// The length of the nine taps of one chunk.
pub(super) fn taps_len(planes: Planes) -> usize {
    9 * spread(planes.rows * planes.chunk)
}

pub(super) fn gather_taps(buffer: &mut [f32], planes: Planes, taps: &[Matrix<'_>; 9], chunk: usize) {
    let [rows, columns] = taps[0].dims();
    for (tap, buffer) in taps.iter().zip(buffer.chunks_exact_mut(taps_len(planes) / 9)) {
        let part = tap.block(0..rows, planes.columns_of(chunk, columns));
        copy(&mut Target::new(buffer, part.dims(), planes.chunk), part);
    }
}

/// The weights that are fetched from main memory during a transform.
enum Next<'a> {
    /// The rows that follow these.
    Rows(&'a [Matrix<'a>; 9]),
    /// The taps that were gathered after these.
    Gathered,
}

/// # Safety
/// The planes must fit `values`, and nothing else may use this chunk of them.
unsafe fn transform_taps(
    values: Shared<'_, f32>,
    planes: Planes,
    chunk: usize,
    taps: &[f32],
    next: Next<'_>,
) {
    let (len, step) = (planes.rows * planes.chunk, taps_len(planes) / 9);
    let (from, to) = (taps[..9 * step].as_ptr(), values.as_ptr().wrapping_add(planes.start(0, chunk)));
    let (next, shape) = match next {
        Next::Rows(taps) => {
            let [rows, columns] = taps[0].dims();
            let next = taps.map_items(|tap| tap.address(rows, chunk * planes.chunk));
            (next, taps[0].block(0..rows, planes.columns_of(chunk, columns)))
        }
        Next::Gathered => {
            (from_fn(|tap| from.wrapping_add((9 + tap) * step)), Matrix::by_rows(taps, [1, len], len))
        }
    };
    let mut lines = shape.line_offsets();
    with_simd!(|s| for at in (0..len).step_by(s.lanes()) {
        if at % LINE == 0
            && let Some(offset) = lines.next()
        {
            next.iter().for_each(|tap| prefetch(tap.wrapping_add(offset)));
        }
        let mut to = Cursor::new(to.wrapping_add(at), planes.plane_step, 2 * LINE);
        square(
            s,
            // SAFETY: there are nine taps, which are whole vectors.
            #[inline(always)]
            |i, j| unsafe { s.read(from.add((i * 3 + j) * step + at)) },
            #[inline(always)]
            |line| lines::kernel(s, line),
            // SAFETY: the caller's promise.
            #[inline(always)]
            |_, _, v| unsafe { s.write(to.next(), v) },
        );
    });
}

/// The images that a forward pass writes.
pub(super) struct Outputs<'a> {
    /// A row for each pixel.
    pub pixels: Target<'a>,
    pub size: [usize; 2],
    pub tiles: Tiles,
    pub finish: Finish<'a>,
    pub non_finite: NonFinite,
}

impl Outputs<'_> {
    /// Turns the rows of `planes`, which has one chunk, into the tiles from `first_tile` on.
    ///
    /// # Safety
    /// Nothing else may use these channels of these tiles meanwhile.
    pub unsafe fn collect(&self, values: &[f32], planes: Planes, first_tile: usize, channels: Range<usize>) {
        assert!(values.len() >= planes.len() && channels.len() <= planes.chunk);
        let (size, finish) = (self.size, self.finish.block(0..self.pixels.dims()[0], channels.clone()));
        let mut overhang = vec![0.0; channels.len()];
        let overhang = overhang.as_mut_ptr();
        let next_tile = TILE * self.pixels.dims()[1];
        with_simd!(|s| {
            let mut check = FiniteCheck::new(s);
            for row in 0..planes.rows {
                let [image, top, left] = self.tiles.corner(first_tile + row);
                // Cells beyond the image's edge are written to `overhang`.
                let (mut to, mut residual) =
                    ([[overhang; TILE]; TILE], [[overhang.cast_const(); TILE]; TILE]);
                for i in 0..TILE.min(size[0] - top) {
                    for j in 0..TILE.min(size[1] - left) {
                        let pixel = (image * size[0] + top + i) * size[1] + left + j;
                        // SAFETY: the caller's promise.
                        to[i][j] =
                            unsafe { self.pixels.claim(pixel..pixel + 1, channels.clone()) }.row_start(0);
                        if let Some(rows) = &finish.residual {
                            residual[i][j] = rows.row(pixel).as_ptr();
                        }
                    }
                }
                let from = values[row * planes.chunk..].as_ptr();
                for_lanes!(s, channels.len(), |at, n| {
                    let scale =
                        if let Some(scale) = finish.scale { s.get(scale, at, n) } else { s.splat(1.0) };
                    let bias = if let Some(bias) = finish.bias { s.get(bias, at, n) } else { s.zero() };
                    let floor = s.splat(if finish.relu { 0.0 } else { f32::NEG_INFINITY });
                    let (to, residual) = black_box((&to, &residual));
                    let mut from = Cursor::new(from.wrapping_add(at), planes.plane_step, planes.chunk);
                    square_by_rows(
                        s,
                        // SAFETY: the planes fit `values` and are whole vectors wide.
                        #[inline(always)]
                        || unsafe { s.read(from.next()) },
                        #[inline(always)]
                        |line| lines::outputs(s, line),
                        // SAFETY: each pointer is to as many values as there are channels.
                        #[inline(always)]
                        |i, j, v| unsafe {
                            if i % (TILE - 1) == 0 && j % (TILE - 1) == 0 {
                                check.see(v, n);
                            }
                            let mut v = s.mul_add(v, scale, bias);
                            prefetch(to[i][j].wrapping_add(at + next_tile));
                            if finish.residual.is_some() {
                                prefetch(residual[i][j].wrapping_add(at + next_tile));
                                v = v + s.read_some(residual[i][j].add(at), n);
                            }
                            s.store_partial(
                                std::slice::from_raw_parts_mut(to[i][j].add(at), n),
                                s.max(floor, v),
                            );
                        },
                    );
                });
            }
            self.non_finite.note(check.passed());
        });
    }
}

/// Turns `planes`, which has one chunk, into gradients of kernels, and stores or adds them. `dweight` has nine
/// rows for each row of the planes, one for each tap. It tells whether the planes were finite.
pub(super) fn collect_kernels(
    dweight: &mut Target<'_>,
    values: &[f32],
    planes: Planes,
    accumulate: bool,
) -> bool {
    let [rows, channels] = dweight.dims();
    assert!(values.len() >= planes.len() && rows == 9 * planes.rows && channels <= planes.chunk);
    // The kernels four rows on.
    let lead = 4 * 9 * dweight.pitch();
    with_simd!(|s| {
        let mut check = FiniteCheck::new(s);
        for row in 0..planes.rows {
            for_lanes!(s, channels, |at, n| {
                let mut from =
                    Cursor::new(values[row * planes.chunk + at..].as_ptr(), planes.plane_step, planes.chunk);
                square_by_rows(
                    s,
                    // SAFETY: the planes fit `values` and are whole vectors wide.
                    #[inline(always)]
                    || unsafe { s.read(from.next()) },
                    #[inline(always)]
                    |line| lines::kernel_transposed(s, line),
                    #[inline(always)]
                    |i, j, v| {
                        if i != 1 && j != 1 {
                            check.see(v, n);
                        }
                        let to = dweight.row(9 * row + 3 * i + j);
                        prefetch(to.as_ptr().wrapping_add(at + lead));
                        s.set(to, at, n, if accumulate { v + s.get(to, at, n) } else { v });
                    },
                );
            });
        }
        check.passed()
    })
}
