//! The tensor that every op works on.

use std::sync::Arc;

use omega_kernels::{Array, DType, Device, Element, Precision};

use crate::error::{OrPanic, Result};
use crate::tape::Node;
use crate::tape::program::{Place, note_read};
use crate::tape::watch::Event;

/// A tensor whose shape and element type are known only when the program runs.
///
/// Clones and views share their values, and no write shows through another tensor. A misfit panics at the
/// caller's line with the op and the numbers. [`into_typed`](Self::into_typed) is the way to a [`Tensor`].
///
/// [`Tensor`]: crate::Tensor
#[derive(Clone)]
pub struct DynTensor {
    pub(crate) array: Array,
    /// Where the tape recorded this tensor, if it did.
    pub(crate) node: Option<Arc<Node>>,
    pub(crate) mode: Mode,
    /// Where a program that is being recorded has this tensor, if it has.
    pub(crate) traced: Place,
}

/// The settings of a pass. They travel with its tensors, since an op takes no `Ctx`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode {
    pub precision: Precision,
    pub checks_nan: bool,
    /// What a watcher of the pass knows this tensor by, or 0.
    pub mark: u32,
}

impl Mode {
    pub fn joined(self, other: Self) -> Self {
        Self {
            precision: self.precision.max(other.precision),
            checks_nan: self.checks_nan || other.checks_nan,
            mark: self.mark.max(other.mark),
        }
    }
}

impl DynTensor {
    pub(crate) fn from_array(array: Array) -> Self {
        Self { array, node: None, mode: Mode::default(), traced: Place::default() }
    }

    /// A tensor of `values` on the CPU, with the last axis changing fastest.
    pub fn from_vec<E: Element>(values: Vec<E>, dims: &[usize]) -> Result<Self> {
        Self::from_slice(&values, dims, Device::CPU)
    }

    /// A tensor of `values` on `device`, with the last axis changing fastest.
    pub fn from_slice<E: Element>(values: &[E], dims: &[usize], device: Device) -> Result<Self> {
        Ok(Self::from_array(Array::from_slice(values, dims, device)?))
    }

    /// The size of each axis.
    #[inline]
    #[track_caller]
    pub fn dims(&self) -> &[usize] {
        note_read(self, Event::SizesRead(self, None));
        self.raw_dims()
    }

    /// The size of one axis.
    #[track_caller]
    pub fn size(&self, axis: usize) -> usize {
        let size = self.raw_size(axis);
        note_read(self, Event::SizesRead(self, Some(axis)));
        size
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.array.rank()
    }

    /// The number of elements.
    #[inline]
    #[track_caller]
    pub fn len(&self) -> usize {
        note_read(self, Event::SizesRead(self, None));
        self.raw_len()
    }

    /// Whether some axis has size 0.
    #[inline]
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        note_read(self, Event::SizesRead(self, None));
        self.array.is_empty()
    }

    /// [`dims`](Self::dims) for a layer that must export to ONNX for every size, as omega's own do.
    ///
    /// The other methods limit an exported file to the sizes that were checked. With this one you vouch that the code
    /// does not branch on the sizes, and computes only sums, products and exact quotients from them.
    #[inline]
    pub fn raw_dims(&self) -> &[usize] {
        self.array.dims()
    }

    /// One of the [`raw_dims`](Self::raw_dims).
    #[track_caller]
    pub fn raw_size(&self, axis: usize) -> usize {
        self.array.check_axis(axis).or_panic("size");
        self.raw_dims()[axis]
    }

    /// See [`raw_dims`](Self::raw_dims).
    #[inline]
    pub(crate) fn raw_len(&self) -> usize {
        self.array.len()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    /// Where the values are.
    #[inline]
    pub fn device(&self) -> Device {
        self.array.device()
    }

    /// How exactly products of this tensor are computed.
    pub fn precision(&self) -> Precision {
        self.mode.precision
    }

    /// Sets the precision of products of this tensor and of what is computed from it.
    #[must_use]
    pub fn with_precision(mut self, precision: Precision) -> Self {
        self.mode.precision = precision;
        self
    }

    /// Makes the first op that gives a NaN panic with its name and its line: any op on this tensor or on what
    /// is computed from it, forward or backward. It waits for the device after every op.
    #[must_use]
    pub fn with_nan_check(mut self) -> Self {
        self.mode.checks_nan = true;
        self
    }

    /// The values, with the last axis changing fastest. This waits for the device.
    #[track_caller]
    pub fn to_vec<E: Element>(&self) -> Vec<E> {
        note_read(self, Event::ValuesRead("to_vec", self));
        self.array.to_vec().or_panic("to_vec")
    }

    /// The value of a tensor with one element.
    #[track_caller]
    pub fn item<E: Element>(&self) -> E {
        assert!(
            self.raw_len() == 1,
            "item: the tensor must have one element, but has the shape {:?}",
            self.raw_dims()
        );
        note_read(self, Event::ValuesRead("item", self));
        self.array.to_vec().or_panic("item")[0]
    }

    /// Refuses a tensor with no axes, and gives the position of the last.
    #[track_caller]
    pub(crate) fn last_axis(&self, op: &str) -> usize {
        assert!(self.rank() > 0, "{op}: the tensor must have at least one axis");
        self.rank() - 1
    }

    /// Refuses a tensor of another element type, calling it by its `role`.
    #[track_caller]
    pub(crate) fn check_dtype(&self, op: &str, role: &str, dtype: DType) {
        assert!(self.dtype() == dtype, "{op}: the {role} must hold {dtype}, not {}", self.dtype());
    }

    /// The sizes, if there are `RANK` of them.
    #[track_caller]
    pub(crate) fn ranked<const RANK: usize>(&self, op: &str) -> [usize; RANK] {
        assert!(
            self.rank() == RANK,
            "{op}: the tensor must have {RANK} axes, but has the shape {:?}",
            self.raw_dims()
        );
        std::array::from_fn(|axis| self.raw_dims()[axis])
    }
}
