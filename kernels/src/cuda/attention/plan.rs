//! Which kernel runs a pass, and with what tiles. `attention_tiled.cu` explains the settings.

use super::arguments::Part;
use crate::cuda::rows::Vector;
use crate::cuda::{Define, Gpu, Grid, Kernel, Path, Source, source};
use crate::ops::attention::Attention;
use crate::{DType, Precision};

pub(super) const WIDEST_BF16: usize = 256;
const WIDEST_F32: usize = 512;

static TILED: Source = source!(
    "attention_tiled.cu",
    "attention.cuh",
    "attention_rows.cuh",
    "attention_f32.cuh",
    "attention_bf16.cuh",
    "tensor_cores.cuh",
    "tensor_cores_bf16.cuh",
    "rows.cuh"
);
static BY_ROWS: Source = source!("attention_rows.cu", "attention.cuh", "attention_rows.cuh", "rows.cuh");

/// For each pass, the tiled kernel and the one with a warp for each row.
static KERNELS: [[Kernel; 2]; 4] = [
    [Kernel::new(&TILED, "attention"), Kernel::new(&BY_ROWS, "attention_by_rows")],
    [Kernel::new(&TILED, "attention_query_grad"), Kernel::new(&BY_ROWS, "attention_query_grad_by_rows")],
    [Kernel::new(&TILED, "attention_key_grad"), Kernel::new(&BY_ROWS, "attention_key_grad_by_rows")],
    [Kernel::new(&TILED, "attention_bias_grad"), Kernel::new(&BY_ROWS, "attention_bias_grad_by_rows")],
];

/// This and the next two enums are numbered as in `attention_tiled.cu`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    Output,
    QueryGrad,
    KeyGrad,
    BiasGrad,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Fma,
    Tf32,
    SplitTf32,
    Bf16Warp,
    Bf16Warpgroup,
}

#[derive(Clone, Copy, PartialEq)]
enum Held {
    Registers,
    Shared,
    Global,
}

#[derive(Clone, Copy)]
struct Tiles {
    pass: Pass,
    method: Method,
    /// The padded width, and how much of it one block makes.
    width: usize,
    columns: usize,
    warps: usize,
    blocks: usize,
    rows: usize,
    stages: usize,
    held: Held,
}

impl Tiles {
    /// `is_plain` says that there is no mask, bias or dropout, which all cost registers.
    fn for_f32(pass: Pass, method: Method, width: usize, is_plain: bool) -> Self {
        let width = width.next_multiple_of(if width <= 128 { 32 } else { 128 });
        // Split products need every factor in two parts.
        let factors =
            (1 + usize::from(pass != Pass::Output)) * (1 + usize::from(method == Method::SplitTf32));
        let held = match width * factors {
            _ if method == Method::Fma || width > 128 => Held::Global,
            ..=128 => Held::Registers,
            _ => Held::Shared,
        };
        let is_light = is_plain && method == Method::Tf32 && width <= 64 && pass != Pass::KeyGrad;
        let blocks = if is_light { 3 } else { 2 };
        let rows = match width {
            ..=64 => 32,
            128.. if method == Method::SplitTf32 && pass == Pass::KeyGrad => 8,
            _ => 16,
        };
        Self { pass, method, width, columns: width.min(128), warps: 4, blocks, rows, stages: 2, held }
    }

    /// The warpgroups' tiles are the fastest that spill nothing on an H100.
    fn for_bf16(pass: Pass, method: Method, width: usize, is_plain: bool) -> Self {
        use {Held::*, Pass::*};
        let width = width.next_power_of_two().max(64);
        let is_tuned = is_plain && method == Method::Bf16Warpgroup;
        let (warps, blocks, rows, stages, held) = match (pass, width) {
            (Output | QueryGrad, 64) if is_tuned => (4, 4, 64, 2, Shared),
            (KeyGrad, 64) if is_tuned => (4, 3, 64, 3, Shared),
            (_, 128) if is_tuned => (4, 2, 64, 2, Shared),
            (Output, 256) if is_tuned => (8, 1, 64, 2, Shared),
            (Output, 64) if is_plain => (4, 3, 64, 2, Registers),
            (Output, 128) | (_, 64) => (4, 2, 64, 2, Shared),
            _ => (4, 2, 32, 2, Shared),
        };
        let columns = if pass == KeyGrad { width.min(128) } else { width };
        Self { pass, method, width, columns, warps, blocks, rows, stages, held }
    }

    fn shared_bytes(&self) -> usize {
        let (row, parked) = match (self.method, self.held) {
            (Method::Bf16Warp | Method::Bf16Warpgroup, _) => {
                (2 * self.width, 16 * self.warps * 2 * self.width)
            }
            (_, Held::Shared) => (4 * (self.width + 4), 16 * self.warps * 4 * self.width),
            _ => (4 * (self.width + 4), 16),
        };
        let statistics = if self.pass == Pass::KeyGrad { 8 } else { 0 };
        self.stages * self.rows * (2 * row + statistics)
            + parked * if self.pass == Pass::Output { 1 } else { 2 }
    }

    /// With tiles short enough for the GPU's shared memory, if any are.
    fn fitted(mut self, gpu: &Gpu) -> Option<Self> {
        while self.shared_bytes() > gpu.max_shared {
            if self.rows == 8 {
                return None;
            }
            self.rows /= 2;
        }
        Some(self)
    }
}

pub(super) struct Plan {
    pub kernel: &'static Kernel,
    pub defines: Vec<Define>,
    /// How many rows of the result a block makes.
    pub block_rows: usize,
    /// How many blocks share a row's columns.
    slices: usize,
    threads: usize,
    shared: usize,
}

impl Plan {
    /// Both gradients' passes take tiles or neither does.
    pub fn new(gpu: &Gpu, pass: Pass, inputs: Attention<'_>, aligned: bool) -> Self {
        let (width, dtype) = (inputs.queries.dims()[3], inputs.queries.dtype());
        let is_bf16 = dtype == DType::Bf16;
        let has_pairs = inputs.mask.is_some() || inputs.bias.is_some();
        let is_plain = !has_pairs && inputs.dropout.is_none() && (!is_bf16 || inputs.scale > 0.0);
        let tiles_for = |pass| {
            let tiles = if is_bf16 {
                let has_warpgroups = gpu.architecture == 90 && gpu.trusts(Path::AttentionWarpgroups);
                let method = if has_warpgroups { Method::Bf16Warpgroup } else { Method::Bf16Warp };
                Tiles::for_bf16(pass, method, width, is_plain)
            } else {
                let method = match inputs.precision {
                    _ if gpu.architecture < 80 => Method::Fma,
                    Precision::F32 => Method::SplitTf32,
                    _ => Method::Tf32,
                };
                Tiles::for_f32(pass, method, width, is_plain)
            };
            tiles.fitted(gpu)
        };
        let takes_tiles = aligned
            && (is_bf16 || width <= WIDEST_F32 && gpu.trusts(Path::AttentionTiles))
            && tiles_for(Pass::KeyGrad).is_some();
        let tiles = tiles_for(pass).filter(|_| takes_tiles);
        let columns = tiles.map_or(128, |tiles| tiles.columns);
        let slices = if pass == Pass::BiasGrad { 1 } else { width.div_ceil(columns) };
        let mut defines =
            vec![Vector::FOUR.define(), Define::element(dtype), Define::Number("COLUMNS", columns)];
        let [tiled, by_rows] = &KERNELS[pass as usize];
        let Some(tiles) = tiles else {
            return Self { kernel: by_rows, defines, block_rows: 1, slices, threads: 32, shared: 0 };
        };
        let shared = tiles.shared_bytes();
        for (name, value) in [
            ("PASS", pass as usize),
            ("METHOD", tiles.method as usize),
            ("D", tiles.width),
            ("WARPS", tiles.warps),
            ("BLOCKS", tiles.blocks),
            ("ROWS", tiles.rows),
            ("STAGES", tiles.stages),
            ("HELD", tiles.held as usize),
            ("SHARED", shared),
            ("EXTRAS", (!is_plain).into()),
        ] {
            defines.push(Define::Number(name, value));
        }
        Self {
            kernel: tiled,
            defines,
            block_rows: 16 * tiles.warps,
            slices,
            threads: 32 * tiles.warps,
            shared,
        }
    }

    pub fn grid(&self, part: &Part) -> Grid {
        let [batch, heads, positions] = part.count.map(|count| count as usize);
        let blocks = batch * heads * positions.div_ceil(self.block_rows);
        Grid::tiled([blocks, self.slices, 1], [self.threads, 1, 1]).shared(self.shared)
    }
}
