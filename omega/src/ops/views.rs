//! The same elements under another shape, type, memory order or device.

use omega_kernels::{Array, DType, Device, Dims, Element};

use crate::error::OrPanic;
use crate::shape::{
    Extent, Flat, HasLast, Insert, MergeHeads, One, Order, Permute, Reshape, Select, Shape, SplitHeads,
    StretchTo, Transpose, assert_heads, assert_reshape, check_broadcast, reshaped_dims,
};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply, apply_unless};
use crate::tensor::{DynTensor, Tensor};

#[derive(Debug)]
enum View {
    Alias,
    Contiguous,
    ChannelsLast,
    Reshape(Dims),
    Permute(Dims),
    Broadcast(Dims),
    Cast { from: DType, to: DType },
    Move { from: Device, to: Device },
}

impl Op for View {
    fn name(&self) -> &'static str {
        match self {
            Self::Alias => "alias",
            Self::Contiguous => "contiguous",
            Self::ChannelsLast => "channels_last",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Broadcast(_) => "broadcast_to",
            Self::Cast { .. } => "cast",
            Self::Move { .. } => "to",
        }
    }

    fn spec(&self) -> Option<OpSpec> {
        let kind = match self {
            Self::Alias | Self::Contiguous | Self::ChannelsLast | Self::Move { .. } => OpKind::Same,
            Self::Reshape(_) => OpKind::Reshape,
            Self::Permute(order) => OpKind::Permute(order.clone()),
            Self::Broadcast(_) => OpKind::Broadcast,
            Self::Cast { .. } => OpKind::Cast,
        };
        Some(kind.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let x = pass.input(0);
        match self {
            Self::Alias => Ok(x.clone()),
            Self::Contiguous => x.contiguous(),
            Self::ChannelsLast => x.channels_last(),
            Self::Reshape(dims) => x.reshape(dims),
            Self::Permute(order) => x.permute(order),
            Self::Broadcast(dims) => x.broadcast_to(dims),
            Self::Cast { to, .. } => x.cast(*to),
            Self::Move { to, .. } => x.to_device(*to),
        }
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || match self {
            Self::Alias | Self::Contiguous | Self::ChannelsLast => grad.clone(),
            Self::Reshape(_) => grad.reshape(pass.dims(0)),
            Self::Permute(order) => {
                let mut back = order.clone();
                order.iter().enumerate().for_each(|(to, &from)| back[from] = to);
                grad.permute(&back)
            }
            Self::Broadcast(_) => grad.sum_to(pass.dims(0)),
            Self::Cast { from, .. } => grad.cast(*from),
            Self::Move { from, .. } => grad.to(*from),
        });
        Ok(())
    }
}

impl DynTensor {
    /// Records `view` only if it changes something.
    #[track_caller]
    fn view_if(&self, changes: bool, view: impl FnOnce() -> View) -> Self {
        if changes { apply(view(), &[Some(self)]) } else { self.clone() }
    }

    /// The same tensor with a node of its own.
    pub(crate) fn alias(&self) -> Self {
        apply(View::Alias, &[Some(self)])
    }

    /// The same elements in the same order under new sizes. It copies only if strides cannot express them.
    #[must_use]
    #[track_caller]
    pub fn reshape(&self, dims: &[usize]) -> Self {
        apply_unless(dims == self.raw_dims(), || View::Reshape(dims.into()), self)
    }

    /// Merges all axes after the first.
    #[must_use]
    #[track_caller]
    pub fn flatten(&self) -> Self {
        self.last_axis("flatten");
        self.reshape(&[self.raw_dims()[0], self.raw_dims()[1..].iter().product()])
    }

    /// Merges all axes before the last.
    #[must_use]
    #[track_caller]
    pub fn to_rows(&self) -> Self {
        let (leading, last) = self.raw_dims().split_at(self.last_axis("to_rows"));
        self.reshape(&[leading.iter().product(), last[0]])
    }

    /// Adds an axis of size 1 at position `axis`.
    #[must_use]
    #[track_caller]
    pub fn unsqueeze(&self, axis: usize) -> Self {
        assert!(axis <= self.rank(), "unsqueeze: the shape {:?} has no position {axis}", self.raw_dims());
        let mut dims = Dims::from_slice(self.raw_dims());
        dims.insert(axis, 1);
        self.reshape(&dims)
    }

    /// Removes `axis`, which has size 1.
    #[must_use]
    #[track_caller]
    pub fn squeeze(&self, axis: usize) -> Self {
        assert!(
            self.raw_dims().get(axis) == Some(&1),
            "squeeze: {:?} must have an axis {axis} of size 1",
            self.raw_dims()
        );
        let mut dims = Dims::from_slice(self.raw_dims());
        dims.remove(axis);
        self.reshape(&dims)
    }

    /// Axis `i` of the result is axis `order[i]` of this tensor.
    #[must_use]
    #[track_caller]
    pub fn permute(&self, order: &[usize]) -> Self {
        self.view_if(!order.iter().copied().eq(0..self.rank()), || View::Permute(order.into()))
    }

    /// Swaps two axes.
    #[must_use]
    #[track_caller]
    pub fn swap_axes(&self, first: usize, second: usize) -> Self {
        self.array.check_axis(first.max(second)).or_panic("swap_axes");
        let mut order: Dims = (0..self.rank()).collect();
        order.swap(first, second);
        self.permute(&order)
    }

    /// Swaps the last two axes.
    #[must_use]
    #[track_caller]
    pub fn transpose(&self) -> Self {
        assert!(
            self.rank() >= 2,
            "transpose: the tensor must have at least two axes, but has the shape {:?}",
            self.raw_dims()
        );
        self.swap_axes(self.rank() - 2, self.rank() - 1)
    }

    /// Repeats missing leading axes and axes of size 1, without a copy.
    #[must_use]
    #[track_caller]
    pub fn broadcast_to(&self, dims: &[usize]) -> Self {
        apply_unless(dims == self.raw_dims(), || View::Broadcast(dims.into()), self)
    }

    /// `[batch, seq, width]` as `[batch, heads, seq, width / heads]`.
    #[must_use]
    #[track_caller]
    pub fn split_heads(&self, heads: usize) -> Self {
        let [batch, seq, width] = self.ranked("split_heads");
        assert!(
            heads > 0 && width % heads == 0,
            "split_heads: cannot split {:?} into {heads} heads",
            self.raw_dims()
        );
        self.reshape(&[batch, seq, heads, width / heads]).swap_axes(1, 2)
    }

    /// `[batch, heads, seq, width]` as `[batch, seq, heads * width]`.
    #[must_use]
    #[track_caller]
    pub fn merge_heads(&self) -> Self {
        let [batch, heads, seq, width] = self.ranked("merge_heads");
        self.swap_axes(1, 2).reshape(&[batch, seq, heads * width])
    }

    /// The same tensor, packed in memory with the last axis innermost. No op needs this.
    #[must_use]
    #[track_caller]
    pub fn contiguous(&self) -> Self {
        self.view_if(!self.array.is_contiguous(), || View::Contiguous)
    }

    /// The same tensor, packed in memory with axis 1 innermost. A convolution would otherwise copy it so.
    #[must_use]
    #[track_caller]
    pub fn channels_last(&self) -> Self {
        apply(View::ChannelsLast, &[Some(self)])
    }

    /// Converts to another element type. An integer type drops fractions, and panics on NaN and on a value out of its
    /// range. Anything but zero is `true`.
    #[must_use]
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Self {
        self.view_if(dtype != self.dtype(), || View::Cast { from: self.dtype(), to: dtype })
    }

    /// The same values on `device`.
    #[must_use]
    #[track_caller]
    pub fn to(&self, device: Device) -> Self {
        self.view_if(device != self.device(), || View::Move { from: self.device(), to: device })
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The same elements as the shape `T`, whose fixed axes have the same product and whose names the same order.
    #[track_caller]
    pub fn reshape<T: Shape>(&self) -> Tensor<T, E>
    where
        S: Reshape<T>,
    {
        self.reshape_as()
    }

    /// [`reshape`](Self::reshape) for generic or very large sizes. It is checked by `cargo build`.
    #[track_caller]
    pub fn reshape_as<T: Shape>(&self) -> Tensor<T, E> {
        const { assert_reshape::<S, T>() };
        Tensor::wrap(self.inner.reshape(&reshaped_dims::<S, T>(self.raw_dims())))
    }

    /// The same elements as any shape `T`, given its named sizes. It is checked when it runs.
    #[track_caller]
    pub fn reshape_with<T: Shape>(&self, named: &[usize]) -> Tensor<T, E> {
        Tensor::wrap(self.inner.reshape(&T::dims_from(named).or_panic("reshape_with")))
    }

    /// Merges all axes after the first.
    #[track_caller]
    pub fn flatten(&self) -> Tensor<S::Out, E>
    where
        S: Flat,
    {
        Tensor::wrap(self.inner.flatten())
    }

    /// Merges all axes before the last: `[Batch, Seq, V]` becomes `[Batch * Seq, V]`.
    #[track_caller]
    pub fn to_rows(&self) -> Tensor<(S::Rows, S::Last), E>
    where
        S: HasLast,
    {
        Tensor::wrap(self.inner.to_rows())
    }

    /// Adds an axis of [`One`], which broadcasts.
    #[track_caller]
    pub fn unsqueeze<By>(&self, _position: By) -> Tensor<S::Inserted<One>, E>
    where
        S: Insert<By>,
    {
        Tensor::wrap(self.inner.unsqueeze(S::POSITION))
    }

    /// Removes an axis of size 1.
    #[track_caller]
    pub fn squeeze<By, I>(&self, _axis: By) -> Tensor<S::Without, E>
    where
        S: Select<By, I, Axis: crate::shape::Single>,
    {
        Tensor::wrap(self.inner.squeeze(S::INDEX))
    }

    /// Swaps the last two axes.
    #[track_caller]
    pub fn transpose(&self) -> Tensor<S::Transposed, E>
    where
        S: Transpose,
    {
        Tensor::wrap(self.inner.transpose())
    }

    /// Broadcasts to the shape `T`, given its named sizes, without a copy.
    #[track_caller]
    pub fn broadcast_to<T: Shape>(&self, named: &[usize]) -> Tensor<T, E>
    where
        S: StretchTo<T>,
    {
        self.broadcast(&T::dims_from(named).or_panic("broadcast_to"))
    }

    /// Broadcasts to the shape of `other`, without a copy.
    #[track_caller]
    pub fn broadcast_like<T: Shape, F: Element>(&self, other: &Tensor<T, F>) -> Tensor<T, E>
    where
        S: StretchTo<T>,
    {
        self.broadcast(other.raw_dims())
    }

    #[track_caller]
    fn broadcast<T: Shape>(&self, dims: &[usize]) -> Tensor<T, E> {
        check_broadcast::<S, T>("broadcast_to", self.raw_dims(), dims);
        Tensor::wrap(self.inner.broadcast_to(dims))
    }

    /// `[Batch, Seq, D]` as `[Batch, H, Seq, D / H]`.
    #[track_caller]
    pub fn split_heads<const H: usize>(&self) -> Tensor<S::Heads, E>
    where
        S: SplitHeads<H>,
    {
        const { assert_heads::<S>(H) };
        Tensor::wrap(self.inner.split_heads(H))
    }

    /// `[Batch, H, Seq, D / H]` as `[Batch, Seq, D]`.
    #[track_caller]
    pub fn merge_heads(&self) -> Tensor<S::Merged, E>
    where
        S: MergeHeads,
    {
        Tensor::wrap(self.inner.merge_heads())
    }

    /// The same tensor, packed in memory with the last axis innermost. No op needs this.
    #[must_use]
    #[track_caller]
    pub fn contiguous(&self) -> Self {
        Self::wrap(self.inner.contiguous())
    }

    /// The same tensor, packed in memory with axis 1 innermost. A convolution would otherwise copy it so.
    #[must_use]
    #[track_caller]
    pub fn channels_last(&self) -> Self
    where
        S: Transpose,
    {
        Self::wrap(self.inner.channels_last())
    }

    /// Converts to another element type. An integer type drops fractions, and panics on NaN and on a value out of its
    /// range. Anything but zero is `true`.
    #[track_caller]
    pub fn cast<F: Element>(&self) -> Tensor<S, F> {
        Tensor::wrap(self.inner.cast(F::DTYPE))
    }

    /// The same values on `device`.
    #[must_use]
    #[track_caller]
    pub fn to(&self, device: Device) -> Self {
        Self::wrap(self.inner.to(device))
    }
}

impl<Rows: Extent, Columns: Extent, E: Element> Tensor<(Rows, Columns), E> {
    /// Undoes [`to_rows`](Self::to_rows): splits the rows into the leading axes of `other`.
    #[track_caller]
    pub fn reshape_like<T: HasLast<Rows = Rows>, F: Element>(
        &self,
        other: &Tensor<T, F>,
    ) -> Tensor<T::WithLast<Columns>, E> {
        let leading = other.raw_dims()[..T::RANK - 1].iter().copied();
        Tensor::wrap(self.inner.reshape(&leading.chain([self.raw_dims()[1]]).collect::<Dims>()))
    }
}

macro_rules! permute {
    ($([$($axis:ident $position:ident),*])*) => {$(
        impl<$($axis: Extent,)* E: Element> Tensor<($($axis,)*), E> {
            /// Puts the axes in the given order, without a copy.
            #[track_caller]
            #[allow(clippy::type_complexity, reason = "one position per axis")]
            pub fn permute<$(const $position: usize),*>(&self) -> Tensor<<($($axis,)*) as Permute<Order<$($position),*>>>::Out, E>
            where
                ($($axis,)*): Permute<Order<$($position),*>>,
            {
                Tensor::wrap(self.inner.permute(&[$($position),*]))
            }
        }
    )*};
}
permute! {
    [A0 I, A1 J]
    [A0 I, A1 J, A2 K]
    [A0 I, A1 J, A2 K, A3 L]
    [A0 I, A1 J, A2 K, A3 L, A4 M]
    [A0 I, A1 J, A2 K, A3 L, A4 M, A5 N]
}
