//! The tensors that are saved but not trained.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use omega_kernels::Element;

use super::slot::{Slot, Writing, bare};
use super::{Copies, Ctx, Init, Module, ParamOptions, Path, State, Visitor, is_finite};
use crate::shape::Shape;
use crate::{Device, DynTensor, Result, Tensor};

/// A tensor that is saved and moved with its model but not trained, such as a running average.
///
/// As a field it starts at zero, unless [`ParamOptions`] say otherwise.
pub struct Buffer<S, E = f32>(DynBuffer, PhantomData<fn() -> (S, E)>);

/// A handle to a buffer of any shape.
pub struct DynBuffer(pub(super) Arc<Slot>);

impl DynBuffer {
    fn new(value: DynTensor, options: ParamOptions) -> Self {
        let starts_infinite = !is_finite(&value.to(Device::CPU));
        let slot = Slot::buffer(value, options);
        slot.starts_infinite.store(starts_infinite, Relaxed);
        Self(slot)
    }

    /// The tensor as it is now.
    pub fn value(&self) -> DynTensor {
        self.0.watched()
    }

    /// Overwrites the numbers, which stay on this buffer's device. Panics if the sizes differ.
    #[track_caller]
    pub fn set(&self, value: &DynTensor) -> Result<()> {
        self.0.set(value)
    }

    /// Locks the value for a change in place, which must keep its sizes and memory order.
    pub(crate) fn write(&self) -> Writing<'_> {
        self.0.is_updated.store(true, Relaxed);
        self.0.write()
    }

    /// Whether a layer is to update this buffer in the pass.
    pub(crate) fn changes_in(&self, cx: &Ctx) -> bool {
        self.0.changes_in(cx)
    }

    /// A number that each write raises.
    pub fn version(&self) -> u64 {
        self.0.version()
    }

    /// A second handle to the same buffer.
    pub fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S: Shape, E: Element> Buffer<S, E> {
    /// The tensor as it is now.
    pub fn value(&self) -> Tensor<S, E> {
        Tensor::wrap(self.0.value())
    }

    /// Overwrites the numbers, which stay on this buffer's device. Panics if a named size differs.
    #[track_caller]
    pub fn set(&self, value: &Tensor<S, E>) -> Result<()> {
        self.0.set(value.as_dyn())
    }

    /// Replaces the value with `next(value)`, unless it is [frozen](Module::freeze) or the pass is a
    /// [replay](Ctx::replay).
    ///
    /// Updates take turns, so passes on several threads lose none. Reading meanwhile gives the old value.
    #[track_caller]
    pub fn update(&self, cx: &Ctx, next: impl FnOnce(Tensor<S, E>) -> Tensor<S, E>) {
        if !self.0.changes_in(cx) || State::Buffer(&self.0).is_frozen() {
            return;
        }
        let _turn = self.0.0.take_turn();
        let stored = self.0.value();
        let value = next(Tensor::wrap(stored.clone())).into_dyn();
        assert!(
            value.dims() == stored.dims(),
            "update: the buffer is {:?} but the new value is {:?}",
            stored.dims(),
            value.dims()
        );
        *self.0.write() = bare(&value);
    }

    /// A second handle to the same buffer.
    pub fn share(&self) -> Self {
        Self(self.0.share(), PhantomData)
    }

    /// The buffer without its shape.
    pub fn as_dyn(&self) -> &DynBuffer {
        &self.0
    }
}

impl<S: Shape, E: Element> From<Tensor<S, E>> for Buffer<S, E> {
    fn from(value: Tensor<S, E>) -> Self {
        Self(DynBuffer::new(bare(value.as_dyn()), ParamOptions::default()), PhantomData)
    }
}

impl<S: Shape, E: Element> Clone for Buffer<S, E> {
    fn clone(&self) -> Self {
        self.duplicate(&mut Copies::default())
    }
}

impl fmt::Debug for DynBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer{:?}", self.0.storage().tensor().dims())
    }
}

impl<S, E> fmt::Debug for Buffer<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E: Element> Module for Buffer<S, E> {
    type Options = ParamOptions;

    fn options() -> ParamOptions {
        ParamOptions::default()
    }

    #[track_caller]
    fn init_with(init: &mut Init, options: ParamOptions) -> Self {
        let value = init.draw::<S>(&options).cast(E::DTYPE);
        Self(DynBuffer::new(value, options), PhantomData)
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        visitor(path, State::Buffer(&self.0));
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self(DynBuffer(copies.of(&self.0.0)), PhantomData)
    }
}
