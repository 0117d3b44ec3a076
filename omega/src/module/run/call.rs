//! Shows an observer where a layer's call starts and ends, and the tensors that pass there.

use super::Epilogue;
use crate::tape::observer::{self, Span};
use crate::{DynTensor, Tensor};

/// The call of a layer that is handed an epilogue.
pub(crate) struct Call {
    span: Option<Span>,
    keeps_epilogue: bool,
}

impl Call {
    #[inline]
    pub fn start(span: Option<Span>, x: &mut DynTensor) -> Self {
        if let Some(span) = &span {
            span.input(x);
        }
        Self { keeps_epilogue: span.is_some() && observer::splits_fused(), span }
    }

    /// For a layer's methods other than `forward`, which borrow their input.
    #[inline]
    pub fn of<L>(layer: &L, x: &DynTensor) -> Self {
        match Span::of_layer(layer) {
            None => Self { span: None, keeps_epilogue: false },
            span => Self::start(span, &mut x.clone()),
        }
    }

    /// What the layer is to do of `epilogue`.
    #[inline]
    pub fn share<'a>(&self, epilogue: Epilogue<'a>) -> Epilogue<'a> {
        if self.keeps_epilogue { Epilogue::NONE } else { epilogue }
    }

    /// The layer's output, after the rest of `epilogue`.
    #[inline]
    #[track_caller]
    pub fn finish(self, mut y: DynTensor, epilogue: Epilogue<'_>) -> DynTensor {
        if let Some(span) = self.span {
            span.output(&mut y);
        }
        if self.keeps_epilogue { epilogue.apply(y) } else { y }
    }
}

/// The input or output of a hand-written `forward`, of any type.
pub struct Port<'a, T>(pub &'a mut T);

/// [`Span::input`] or [`Span::output`].
type Show = fn(&Span, &mut DynTensor);

impl<T: HoldsTensors> Port<'_, T> {
    /// Calls `show` for each tensor.
    pub fn show(self, span: &Span, show: Show) {
        self.0.show(span, show);
    }
}

/// Stands in for [`Port::show`] where a type's tensors cannot be reached.
pub trait Opaque: Sized {
    /// Does nothing.
    fn show(self, _: &Span, _: Show) {}
}

impl<T> Opaque for Port<'_, T> {}

/// A tensor, or a container of them.
pub trait HoldsTensors {
    /// Calls `show` for each tensor.
    fn show(&mut self, span: &Span, show: Show);
}

impl HoldsTensors for DynTensor {
    fn show(&mut self, span: &Span, show: Show) {
        show(span, self);
    }
}

impl<S, E> HoldsTensors for Tensor<S, E> {
    fn show(&mut self, span: &Span, show: Show) {
        show(span, &mut self.inner);
    }
}

impl<T: HoldsTensors + Clone> HoldsTensors for &T {
    fn show(&mut self, span: &Span, show: Show) {
        T::clone(self).show(span, show);
    }
}

macro_rules! containers {
    ($([$($extra:tt)*] $container:ty;)+) => {$(
        impl<T: HoldsTensors, $($extra)*> HoldsTensors for $container {
            fn show(&mut self, span: &Span, show: Show) {
                self.iter_mut().for_each(|item| item.show(span, show));
            }
        }
    )+};
}
containers! { [] Option<T>; [] Vec<T>; [const N: usize] [T; N]; }

macro_rules! tuples {
    ($($($part:ident $index:tt),+;)+) => {$(
        impl<$($part: HoldsTensors),+> HoldsTensors for ($($part,)+) {
            fn show(&mut self, span: &Span, show: Show) {
                $(self.$index.show(span, show);)+
            }
        }
    )+};
}
tuples! { A 0, B 1; A 0, B 1, C 2; A 0, B 1, C 2, D 3; }
