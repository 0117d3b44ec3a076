//! Shows a watcher where a layer's call starts and ends, and the tensors that pass there.

use super::Epilogue;
use crate::tape::watch::{Needs, Span};
use crate::{DynTensor, Tensors};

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
        Self { keeps_epilogue: span.is_some() && Needs::UNFUSED.are_felt(), span }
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

/// A borrowed input of a hand-written `forward`.
pub struct Borrowed<'a, T: ?Sized>(pub &'a T);

/// [`Span::input`] or [`Span::output`].
type Show = fn(&Span, &mut DynTensor);

fn shown<T: Tensors>(tree: &T, span: &Span, show: Show) -> T {
    tree.map_tensors(|mut tensor| {
        show(span, &mut tensor);
        tensor
    })
}

impl<T: Tensors> Port<'_, T> {
    /// Calls `show` for each tensor.
    pub fn show(self, span: &Span, show: Show) {
        *self.0 = shown(self.0, span, show);
    }
}

impl<T: Tensors> Borrowed<'_, T> {
    /// Calls `show` for a copy of each tensor.
    pub fn show(self, span: &Span, show: Show) {
        shown(self.0, span, show);
    }
}

/// Stands in for [`Port::show`] where a type's tensors cannot be reached.
pub trait Opaque: Sized {
    /// Does nothing.
    fn show(self, _: &Span, _: Show) {}
}

impl<T> Opaque for Port<'_, T> {}
impl<T: ?Sized> Opaque for Borrowed<'_, T> {}
