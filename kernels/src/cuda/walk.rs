//! Visiting arrays of equal sizes and any strides together: the host's side of `walk.cuh`.

use super::{Define, Grid, Plain, Ptr};
use crate::array::Walk as Axes;
use crate::ops::elementwise::Operand as Given;
use crate::{Array, DType, Element, Result, Scalar, bf16, f16};

const MOST_AXES: usize = 6;

/// Kernels count positions in 32 bits. Larger work is launched in pieces.
const MOST_POSITIONS: usize = i32::MAX as usize;

/// From this length, a second launch for an odd tail costs less than narrow loads.
const LONG: usize = 1 << 18;

#[derive(Clone, Copy)]
#[repr(C)]
struct Divisor {
    value: u32,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// Granlund and Montgomery's method.
    fn new(value: usize) -> Self {
        let power = value.next_power_of_two();
        let multiplier = ((power - value) << 32) / value + 1;
        Self { value: value as u32, multiplier: multiplier as u32, shift: power.ilog2() }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Walk {
    count: u32,
    rank: u32,
    wide: u32,
    sizes: [Divisor; MOST_AXES],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Operand {
    first: Ptr,
    scalar: u64,
    strides: [usize; MOST_AXES],
}

impl Plain for Walk {}
impl Plain for Operand {}

impl Walk {
    pub fn count(&self) -> usize {
        self.count as usize
    }

    pub fn grid(&self) -> Grid {
        Grid::covering(self.count())
    }
}

/// Where an operand's values come from.
#[derive(Clone, Copy)]
struct Origin {
    first: Ptr,
    element_size: usize,
    scalar: u64,
}

/// A result and its operands, or a part of them.
pub(super) struct Piece<const N: usize> {
    pub axes: Axes<N>,
    origins: [Origin; N],
}

impl<const N: usize> Piece<N> {
    /// The first operand is the result. Scalars are converted to `dtype`.
    pub fn new(operands: [Given<'_>; N], dtype: DType) -> Self {
        let origins = operands.map(|operand| match operand {
            Given::Array(array) => Origin { first: array.ptr(), element_size: array.dtype.size(), scalar: 0 },
            Given::Scalar(value) => Origin { first: Ptr::NULL, element_size: 0, scalar: bits(value, dtype) },
        });
        let layouts = operands.map(|operand| operand.array().map(|array| &array.layout));
        Self { axes: Axes::new(layouts), origins }
    }

    /// Calls `launch` for each part, with a walk of several elements at a time where the strides allow.
    pub fn map(self, mut launch: impl FnMut(Walk, [Operand; N]) -> Result<()>) -> Result<()> {
        self.split(&mut |piece| {
            let (walk, operands) = piece.arguments(piece.can_be_wide());
            launch(walk, operands)
        })
    }

    /// Calls `visit` with parts that are small enough for one launch.
    pub fn split(mut self, visit: &mut dyn FnMut(Self) -> Result<()>) -> Result<()> {
        while self.axes.dims.len() > 1 && self.axes.dims[0] == 1 {
            self.remove_axis(0);
        }
        let (rank, outermost) = (self.axes.dims.len(), self.axes.dims[0]);
        let cut = if rank > MOST_AXES || self.axes.dims.iter().product::<usize>() > MOST_POSITIONS {
            outermost.next_power_of_two() / 2
        } else if rank == 1 && outermost > LONG && outermost % self.lanes() != 0 {
            outermost / self.lanes() * self.lanes()
        } else {
            return visit(self);
        };
        self.rows(0, cut).split(visit)?;
        self.rows(cut, outermost - cut).split(visit)
    }

    fn rows(&self, start: usize, len: usize) -> Self {
        let mut part =
            Self { axes: Axes { dims: self.axes.dims.clone(), strides: self.axes.strides.clone() }, ..*self };
        part.axes.dims[0] = len;
        for (origin, strides) in part.origins.iter_mut().zip(&self.axes.strides) {
            origin.first = origin.first.add::<u8>(start * strides[0] * origin.element_size);
        }
        part
    }

    /// Gives the axis's size, and each operand's stride along it.
    pub fn remove_axis(&mut self, axis: usize) -> (usize, [usize; N]) {
        (self.axes.dims.remove(axis), self.axes.strides.each_mut().map(|strides| strides.remove(axis)))
    }

    /// How many elements a thread of a wide walk takes, as in `map`.
    fn lanes(&self) -> usize {
        if self.origins.iter().any(|origin| origin.element_size == 2) { 8 } else { 4 }
    }

    fn can_be_wide(&self) -> bool {
        let lanes = self.lanes();
        let allows = |(origin, strides): (&Origin, &crate::Dims)| match strides.split_last() {
            Some((1, outer)) => {
                origin.first.is_aligned(lanes * origin.element_size)
                    && outer.iter().all(|stride| stride % lanes == 0)
            }
            innermost => matches!(innermost, Some((0, _))),
        };
        self.axes.dims.last().is_some_and(|len| len % lanes == 0)
            && self.origins.iter().zip(&self.axes.strides).all(allows)
    }

    pub fn arguments(&self, wide: bool) -> (Walk, [Operand; N]) {
        let width = |axis: usize| if wide && axis == 0 { self.lanes() } else { 1 };
        let mut walk = Walk {
            count: 1,
            rank: self.axes.dims.len() as u32,
            wide: wide.into(),
            sizes: [Divisor::new(1); _],
        };
        for (axis, &size) in self.axes.dims.iter().rev().enumerate() {
            walk.sizes[axis] = Divisor::new(size / width(axis));
            walk.count *= walk.sizes[axis].value;
        }
        let operands = std::array::from_fn(|i| {
            let Origin { first, scalar, .. } = self.origins[i];
            let mut strides = [0; MOST_AXES];
            for (axis, &stride) in self.axes.strides[i].iter().rev().enumerate() {
                strides[axis] = stride * width(axis);
            }
            Operand { first, scalar, strides }
        });
        (walk, operands)
    }
}

/// `value` as an element of `dtype`, in the low bytes.
fn bits(value: Scalar, dtype: DType) -> u64 {
    match dtype {
        DType::F32 => f32::from_scalar(value).to_bits().into(),
        DType::F64 => f64::from_scalar(value).to_bits(),
        DType::Bf16 => bf16::from_scalar(value).to_bits().into(),
        DType::F16 => f16::from_scalar(value).to_bits().into(),
        DType::U32 => u32::from_scalar(value).into(),
        DType::I64 => i64::from_scalar(value) as u64,
        DType::U8 => u8::from_scalar(value).into(),
        DType::Bool => bool::from_scalar(value).into(),
        DType::Quantized => crate::array::quantized::has_no_elements(),
    }
}

/// `T` as an integer of the size of the array's elements, for kernels that only move them.
pub(super) fn same_size(array: &Array) -> Define {
    Define::Word("T", ["u8", "u16", "u32", "u64"][array.dtype.size().ilog2() as usize])
}
