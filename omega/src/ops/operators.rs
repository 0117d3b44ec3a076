//! `+ - * /`, their assigning forms and negation, on owned or borrowed tensors and on numbers.
//!
//! An assignment gives the left tensor a new value. Its clones, and whatever the tape saved, keep the old one.
//!
//! The untyped operators are never inlined, since each would bring the drops of its operands into every formula.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use omega_kernels::ops::functions::{Binary, Unary};
use omega_kernels::{Element, Scalar};

use super::arithmetic::binary;
use crate::shape::{Broadcast, Broadcasted, Shape, StretchTo, check_broadcast};
use crate::tape::apply;
use crate::tensor::{DynTensor, Tensor};

/// One operator for one pair of owned or borrowed sides.
macro_rules! between_tensors {
    ($operator:ident $method:ident, [$($left:tt)?] [$($right:tt)?]) => {
        impl $operator<$($right)? DynTensor> for $($left)? DynTensor {
            type Output = DynTensor;

            #[inline(never)]
            #[track_caller]
            fn $method(self, other: $($right)? DynTensor) -> DynTensor {
                let (a, b): (&DynTensor, &DynTensor) = (&self, &other);
                binary(Binary::$operator, a, b)
            }
        }

        impl<L, R, E> $operator<$($right)? Tensor<R, E>> for $($left)? Tensor<L, E>
        where
            L: Shape + Broadcast<R>,
            R: Shape,
            E: Element,
        {
            type Output = Tensor<Broadcasted<L, R>, E>;

            #[track_caller]
            fn $method(self, other: $($right)? Tensor<R, E>) -> Self::Output {
                check_broadcast::<L, R>(stringify!($method), self.raw_dims(), other.raw_dims());
                Tensor::wrap((&self.inner).$method(&other.inner))
            }
        }
    };
}

/// One operator between a number and an owned or borrowed tensor.
macro_rules! with_numbers {
    ($operator:ident $method:ident, [$($borrow:tt)?]) => {
        impl<T: Into<Scalar>> $operator<T> for $($borrow)? DynTensor {
            type Output = DynTensor;

            #[inline(never)]
            #[track_caller]
            fn $method(self, number: T) -> DynTensor {
                let tensor: &DynTensor = &self;
                binary(Binary::$operator, tensor, number)
            }
        }

        impl $operator<$($borrow)? DynTensor> for f64 {
            type Output = DynTensor;

            #[inline(never)]
            #[track_caller]
            fn $method(self, tensor: $($borrow)? DynTensor) -> DynTensor {
                let tensor: &DynTensor = &tensor;
                binary(Binary::$operator, self, tensor)
            }
        }

        impl<S: Shape, E: Element> $operator<E> for $($borrow)? Tensor<S, E> {
            type Output = Tensor<S, E>;

            #[track_caller]
            fn $method(self, number: E) -> Tensor<S, E> {
                Tensor::wrap((&self.inner).$method(number))
            }
        }

        with_numbers!($operator $method, [$($borrow)?] f32);
        with_numbers!($operator $method, [$($borrow)?] f64);
        with_numbers!($operator $method, [$($borrow)?] u32);
        with_numbers!($operator $method, [$($borrow)?] i64);
    };
    ($operator:ident $method:ident, [$($borrow:tt)?] $number:ty) => {
        impl<S: Shape> $operator<$($borrow)? Tensor<S, $number>> for $number {
            type Output = Tensor<S, $number>;

            #[track_caller]
            fn $method(self, tensor: $($borrow)? Tensor<S, $number>) -> Self::Output {
                Tensor::wrap(binary(Binary::$operator, self, &tensor.inner))
            }
        }
    };
}

macro_rules! assign_tensor {
    ($operator:ident $assign:ident, $method:ident, [$($borrow:tt)?]) => {
        impl $operator<$($borrow)? DynTensor> for DynTensor {
            #[track_caller]
            fn $assign(&mut self, other: $($borrow)? DynTensor) {
                let result = (&*self).$method(other);
                assert!(
                    result.raw_dims() == self.raw_dims(),
                    "{}: the result has the shape {:?}, but the left side {:?}",
                    stringify!($assign),
                    result.raw_dims(),
                    self.raw_dims()
                );
                *self = result;
            }
        }

        impl<L: Shape, R: StretchTo<L>, E: Element> $operator<$($borrow)? Tensor<R, E>> for Tensor<L, E> {
            #[track_caller]
            fn $assign(&mut self, other: $($borrow)? Tensor<R, E>) {
                check_broadcast::<L, R>(stringify!($assign), self.raw_dims(), other.raw_dims());
                self.inner.$assign(&other.inner);
            }
        }
    };
}

macro_rules! operators {
    ($($operator:ident $method:ident $assign_operator:ident $assign:ident;)*) => {$(
        between_tensors!($operator $method, [] []);
        between_tensors!($operator $method, [] [&]);
        between_tensors!($operator $method, [&] []);
        between_tensors!($operator $method, [&] [&]);
        with_numbers!($operator $method, []);
        with_numbers!($operator $method, [&]);
        assign_tensor!($assign_operator $assign, $method, []);
        assign_tensor!($assign_operator $assign, $method, [&]);

        impl<T: Into<Scalar>> $assign_operator<T> for DynTensor {
            #[track_caller]
            fn $assign(&mut self, number: T) {
                *self = (&*self).$method(number);
            }
        }

        impl<S: Shape, E: Element> $assign_operator<E> for Tensor<S, E> {
            #[track_caller]
            fn $assign(&mut self, number: E) {
                self.inner.$assign(number);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

impl Neg for &DynTensor {
    type Output = DynTensor;

    #[track_caller]
    fn neg(self) -> DynTensor {
        if self.dtype().is_float() { apply(Unary::Neg, &[Some(self)]) } else { binary(Binary::Sub, 0, self) }
    }
}

impl Neg for DynTensor {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

impl<S: Shape, E: Element + Neg> Neg for &Tensor<S, E> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn neg(self) -> Tensor<S, E> {
        Tensor::wrap(-&self.inner)
    }
}

impl<S: Shape, E: Element + Neg> Neg for Tensor<S, E> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
