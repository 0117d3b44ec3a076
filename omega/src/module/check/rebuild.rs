//! From constants back to types, for the layers that must be called with one.

use omega_kernels::{DType, bf16};

use crate::Tensor;
use crate::shape::{Const, DimExpr, Dyn, Extent, One, Times};

/// Chooses among impls by a number.
pub struct Pick<const N: usize>;

const FIXED: usize = 0;
const ONE: usize = 1;
const DYN: usize = 2;
const UNKNOWN: usize = 3;
const CANDIDATE: usize = 4;
const FIRST_MULTIPLE: usize = 5;

/// The arguments of [`AxisOf`] that give one axis.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// A number, `One`, `Dyn`, a candidate, or a multiple of a certain candidate.
    pub kind: usize,
    /// The number, the candidate's position, or the multiplier.
    pub size: usize,
}

impl Recipe {
    pub(super) const fn of(expr: &DimExpr, candidates: &[DimExpr]) -> Self {
        let (kind, size) = if expr.is_one() {
            (ONE, 0)
        } else if let Some(size) = expr.fixed() {
            (FIXED, size)
        } else if let Some(position) = find(expr, candidates) {
            (CANDIDATE, position)
        } else if let Some(position) = find(&expr.unscaled(), candidates) {
            (FIRST_MULTIPLE + position, expr.scale())
        } else {
            (if expr.equals(&Dyn::EXPR) { DYN } else { UNKNOWN }, 0)
        };
        Self { kind, size }
    }

    pub(super) const fn is_exact(&self) -> bool {
        self.kind != UNKNOWN
    }
}

const fn find(expr: &DimExpr, candidates: &[DimExpr]) -> Option<usize> {
    let mut position = 0;
    while position < candidates.len() {
        if expr.equals(&candidates[position]) {
            return Some(position);
        }
        position += 1;
    }
    None
}

/// The axis of a `Recipe`. `Candidates` is a list such as `(Batch, (Const<D>, ()))`.
pub type AxisOf<Candidates, const KIND: usize, const SIZE: usize> =
    <Pick<KIND> as MakeAxis<Candidates, SIZE>>::Axis;

/// The tensor type with the first `RANK` of six axes.
pub type TensorOf<const RANK: usize, const ELEMENT: usize, Axes> =
    Tensor<<Pick<RANK> as MakeShape<Axes>>::Shape, <Pick<ELEMENT> as MakeElement>::Element>;

pub trait MakeAxis<Candidates, const SIZE: usize> {
    type Axis;
}
pub trait MakeShape<Axes> {
    type Shape;
}
pub trait MakeElement {
    type Element;
}
pub trait Nth<List> {
    type Item;
}

impl<Head, Rest> Nth<(Head, Rest)> for Pick<0> {
    type Item = Head;
}

impl<List, const SIZE: usize> MakeAxis<List, SIZE> for Pick<CANDIDATE>
where
    Pick<SIZE>: Nth<List>,
{
    type Axis = <Pick<SIZE> as Nth<List>>::Item;
}

macro_rules! picks {
    (candidates: $($n:literal)*) => {$(
        impl<Head, Rest> Nth<(Head, Rest)> for Pick<{ $n + 1 }>
        where
            Pick<$n>: Nth<Rest>,
        {
            type Item = <Pick<$n> as Nth<Rest>>::Item;
        }

        impl<List, const SIZE: usize> MakeAxis<List, SIZE> for Pick<{ FIRST_MULTIPLE + $n }>
        where
            Pick<$n>: Nth<List>,
        {
            type Axis = Times<Const<SIZE>, <Pick<$n> as Nth<List>>::Item>;
        }
    )*};
    (axes: $($kind:ident => $axis:ty,)*) => {$(
        impl<List, const SIZE: usize> MakeAxis<List, SIZE> for Pick<$kind> {
            type Axis = $axis;
        }
    )*};
    (shapes: $($rank:literal => $shape:ty,)*) => {$(
        impl<A, B, C, D, E, F> MakeShape<(A, B, C, D, E, F)> for Pick<$rank> {
            type Shape = $shape;
        }
    )*};
    (elements: $($dtype:ident => $element:ty,)*) => {$(
        impl MakeElement for Pick<{ DType::$dtype as usize }> {
            type Element = $element;
        }
    )*};
}
picks!(candidates: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
picks!(axes: FIXED => Const<SIZE>, ONE => One, DYN => Dyn, UNKNOWN => Dyn,);
picks!(shapes: 0 => (), 1 => (A,), 2 => (A, B), 3 => (A, B, C), 4 => (A, B, C, D), 5 => (A, B, C, D, E),
    6 => (A, B, C, D, E, F),);
picks!(elements: F32 => f32, F64 => f64, Bf16 => bf16, U32 => u32, I64 => i64, U8 => u8, Bool => bool,);
