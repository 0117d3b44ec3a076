//! Trees of tensors: whatever is a batch, an input or an output.

use omega_kernels::Element;

use crate::shape::{MAX_RANK, Shape, Size};
use crate::{DType, Device, DynTensor, Tensor};

/// A tensor, or a tuple, array, vector, option or struct of them.
///
/// It is what a data set gives as a batch, and what the trainer, [`pullback`](crate::Layer::pullback),
/// [`recompute`](fn@crate::recompute), hooks, step graphs and export take and give. Derive it for a struct:
///
/// ```
/// use omega::prelude::*;
///
/// #[derive(Clone, Tensors)]
/// struct Reviews {
///     words: Tensor<shape![Batch, Seq], u32>,
///     stars: Tensor<shape![Batch]>,
/// }
///
/// let all = Reviews { words: Tensor::zeros(&[10, 7]), stars: Tensor::ones(&[10]) };
/// let first = omega::data::InMemory::new(all)?.batches(4).iter().next().unwrap()?;
/// assert_eq!(first.words.dims(), [4, 7]);
/// # Ok::<(), omega::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not made of tensors",
    note = "tuples, arrays, vectors and options of tensors will do, and so will a struct with `#[derive(Tensors)]`"
)]
pub trait Tensors: Sized {
    /// The type of its gradient: the same, with `()` in place of a tensor of integers. That of a struct is the struct,
    /// whose integers then mean nothing.
    type Gradient;

    /// The tensors, in order. A `()`, and the length of a vector or an option, stand among them as empty tensors.
    fn to_list(&self) -> Vec<DynTensor>;

    /// The reverse of [`to_list`](Self::to_list), from the first of `tensors`.
    fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self;

    /// Adds the axes of each of [`to_list`](Self::to_list)'s tensors to `list`: none where the type does not tell them.
    fn list_axes(&self, list: &mut Vec<&'static [Size]>) {
        list.extend(self.to_list().iter().map(|_| &[][..]));
    }

    /// The same tree, with each tensor changed. `change` must keep the axes and the type of the elements.
    fn map_tensors(&self, mut change: impl FnMut(DynTensor) -> DynTensor) -> Self {
        let each = |tensor: DynTensor| if tensor.is_placeholder() { tensor } else { change(tensor) };
        Self::assemble(&mut self.to_list().into_iter().map(each))
    }
}

/// Trees whose tensors all have a first axis named `Batch`.
#[diagnostic::on_unimplemented(
    message = "the examples must lie along a first axis named `Batch`, but this is `{Self}`",
    note = "give that axis the name with `.rename(At::<0>, Batch)`"
)]
pub trait Rows: Tensors + Send + 'static {}

impl DynTensor {
    /// Carries a length through a list of tensors, so that a tree is never more than such a list.
    fn placeholder(len: usize) -> Self {
        let mut dims = [0; MAX_RANK + 1];
        dims[1] = len;
        Self::from_array(
            omega_kernels::Array::from_bytes(&[], &dims, DType::Bool, Device::CPU).expect("it is empty"),
        )
    }

    /// Whether this stands in a list of tensors for no tensor.
    pub(crate) fn is_placeholder(&self) -> bool {
        self.dtype() == DType::Bool && matches!(self.raw_dims(), [0, _, 0, 0, 0, 0, 0])
    }
}

/// The tensors of a tree, without what only tells its structure.
pub(crate) fn leaves(tree: &impl Tensors) -> Vec<DynTensor> {
    let mut list = tree.to_list();
    list.retain(|tensor| !tensor.is_placeholder());
    list
}

impl Tensors for DynTensor {
    type Gradient = Self;

    fn to_list(&self) -> Vec<DynTensor> {
        vec![self.clone()]
    }

    fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self {
        tensors.next().expect("`assemble` must take as many tensors as `to_list` gives")
    }
}

impl<S: Shape, E: Element> Tensors for Tensor<S, E> {
    type Gradient = E::IfFloat<Self, ()>;

    fn to_list(&self) -> Vec<DynTensor> {
        self.inner.to_list()
    }

    fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self {
        Self::wrap(DynTensor::assemble(tensors))
    }

    fn list_axes(&self, list: &mut Vec<&'static [Size]>) {
        list.push(S::SIZES);
    }
}

impl Tensors for () {
    type Gradient = Self;

    fn to_list(&self) -> Vec<DynTensor> {
        vec![DynTensor::placeholder(0)]
    }

    fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) {
        DynTensor::assemble(tensors);
    }
}

impl<T: Tensors, const N: usize> Tensors for [T; N] {
    type Gradient = [T::Gradient; N];

    fn to_list(&self) -> Vec<DynTensor> {
        self.iter().flat_map(T::to_list).collect()
    }

    fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self {
        std::array::from_fn(|_| T::assemble(tensors))
    }

    fn list_axes(&self, list: &mut Vec<&'static [Size]>) {
        self.iter().for_each(|item| item.list_axes(list));
    }
}

macro_rules! of_any_length {
    ($($container:ident $gather:ident;)*) => {$(
        impl<T: Tensors> Tensors for $container<T> {
            type Gradient = $container<T::Gradient>;

            fn to_list(&self) -> Vec<DynTensor> {
                let items = self.as_slice();
                [DynTensor::placeholder(items.len())].into_iter().chain(items.iter().flat_map(T::to_list)).collect()
            }

            fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self {
                (0..DynTensor::assemble(tensors).raw_size(1)).map(|_| T::assemble(tensors)).$gather()
            }

            fn list_axes(&self, list: &mut Vec<&'static [Size]>) {
                list.push(&[]);
                self.iter().for_each(|item| item.list_axes(list));
            }
        }

        impl<T: Rows> Rows for $container<T> {}
    )*};
}
of_any_length! { Vec collect; Option next; }

macro_rules! tuples {
    ($([$($part:ident $index:tt)+])*) => {$(
        impl<$($part: Tensors),+> Tensors for ($($part,)+) {
            type Gradient = ($($part::Gradient,)+);

            fn to_list(&self) -> Vec<DynTensor> {
                [$(self.$index.to_list()),+].into_iter().flatten().collect()
            }

            fn assemble(tensors: &mut dyn Iterator<Item = DynTensor>) -> Self {
                ($($part::assemble(tensors),)+)
            }

            fn list_axes(&self, list: &mut Vec<&'static [Size]>) {
                $(self.$index.list_axes(list);)+
            }
        }

        impl<$($part: Rows),+> Rows for ($($part,)+) {}
    )*};
}
tuples! {
    [A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6] [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]
}

macro_rules! rows {
    ($([$($axis:ident)*])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($axis: 'static,)* E: Element> Rows for Tensor<(crate::Batch, $($axis,)*), E>
        where
            (crate::Batch, $($axis,)*): Shape,
        {
        }
    )*};
}
rows!([] [A] [A B] [A B C] [A B C D] [A B C D F]);
impl Rows for DynTensor {}
impl<T: Rows, const N: usize> Rows for [T; N] {}
