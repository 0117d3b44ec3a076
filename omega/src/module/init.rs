//! The choices that building a model depends on.

use super::check::problem_between_layers;
use super::initializer::Fans;
use super::slot::placed;
use super::{Module, ParamOptions};
use crate::error::{catching, refuse};
use crate::shape::{Dims, Extent, Named, Shape};
use crate::{DType, Device, DynTensor, Error, Key, Result};

/// Weights take their random streams from here on, so that none is also a dropout's under the same seed.
const FIRST_STREAM: u64 = 1 << 63;

/// The seed, the device and the run-time sizes that a model is built with.
///
/// ```
/// use omega::prelude::*;
///
/// dims!(Columns);
/// let model: LinearOf<Columns, dim![1]> = Init::seed(7).size(Columns, 13).build()?;
/// assert_eq!(model.weight.value().dims(), [1, 13]);
/// # Ok::<(), omega::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Init {
    seed: u64,
    keys_taken: u64,
    device: Device,
    sizes: Vec<(&'static str, usize)>,
    /// Whether parameters get sizes but no memory, since a file is about to replace them all.
    is_blank: bool,
    /// Why the device took no more. What is built afterwards is thrown away.
    failure: Option<Error>,
}

impl Init {
    /// Builds with this seed, on the CPU. One seed gives the same weights on every device.
    pub fn seed(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Puts the parameters on `device`.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Gives a named axis its size in the model, such as a table's number of columns or a transformer's depth.
    pub fn size<A: Named>(self, _axis: A, size: usize) -> Self {
        self.size_by_name(A::NAME, size)
    }

    /// [`size`](Self::size) while a model is being built, for the parts that follow. An option can so size an axis,
    /// and each block of a list can have its own width.
    pub fn set_size<A: Named>(&mut self, axis: A, size: usize) {
        *self = std::mem::take(self).size(axis, size);
    }

    pub(crate) fn size_by_name(mut self, axis: &'static str, size: usize) -> Self {
        self.sizes.retain(|&(name, _)| name != axis);
        self.sizes.push((axis, size));
        self
    }

    /// Makes every parameter a view of one zero, which costs neither time nor memory.
    pub(crate) fn blank(self) -> Self {
        Self { is_blank: true, ..self }
    }

    /// Builds a model. A size that is missing or does not suit a layer is an error.
    ///
    /// A second call continues the random stream, and so gives other weights.
    #[track_caller]
    pub fn build<M: Module>(&mut self) -> Result<M> {
        const { M::PROBLEM.report() };
        const { problem_between_layers::<M>().report() };
        self.assemble(M::options())
    }

    /// Builds a model with options, such as `Net::options().dropout(0.2)`.
    #[track_caller]
    pub fn build_with<M: Module>(&mut self, options: M::Options) -> Result<M> {
        const { M::PROBLEM.report() };
        const { problem_between_layers::<M>().report() };
        self.assemble(options)
    }

    #[track_caller]
    fn assemble<M: Module>(&mut self, options: M::Options) -> Result<M> {
        let model = catching(|| M::init_with(self, options))?;
        // This also moves what the model's own expressions made on the CPU.
        self.failure.take().map_or_else(|| model.to(self.device), Err)
    }

    /// The number of elements in the shape `S`. Panics if one of its named axes has no size.
    #[track_caller]
    pub fn count<S: Shape>(&self) -> usize {
        self.dims::<S>().iter().product()
    }

    /// The size of an axis. If it is named and has none, the build fails.
    #[track_caller]
    pub fn size_of<A: Extent>(&self) -> usize {
        match self.known_size::<A>() {
            Ok(size) => size,
            Err(name) => refuse(no_size("the model", name)),
        }
    }

    /// The size of an axis, or else the name that has none.
    pub(crate) fn known_size<A: Extent>(&self) -> Result<usize, &'static str> {
        A::resolve(&|name| self.named_size(name))
    }

    fn named_size(&self, wanted: &str) -> Option<usize> {
        self.sizes.iter().find(|&&(name, _)| name == wanted).map(|&(_, size)| size)
    }

    /// A key for random numbers that nothing else in this model has had.
    pub fn next_key(&mut self) -> Key {
        self.keys_taken += 1;
        Key { seed: self.seed, stream: FIRST_STREAM + self.keys_taken }
    }

    #[track_caller]
    pub(super) fn dims<S: Shape>(&self) -> Dims {
        self.resolved(S::resolve, S::describe)
    }

    #[track_caller]
    fn resolved(&self, resolve: Resolver, describe: fn() -> String) -> Dims {
        match resolve(&|name| self.named_size(name)) {
            Ok(dims) => dims,
            Err(name) => refuse(no_size(&format!("a parameter of shape {}", describe()), name)),
        }
    }

    /// The first value of a parameter of shape `S`.
    #[track_caller]
    pub(super) fn draw<S: Shape>(&mut self, options: &ParamOptions) -> DynTensor {
        self.draw_sized(&self.dims::<S>(), options)
    }

    #[track_caller]
    pub(super) fn draw_sized(&mut self, dims: &[usize], options: &ParamOptions) -> DynTensor {
        if self.is_blank {
            let zero = DynTensor::zeros(&[], DType::F32, Device::CPU);
            return self.placed(zero, false).broadcast_to(dims);
        }
        let mut fans = Fans::of(dims);
        if let Some(count) = options.fan_in {
            fans.inputs = count(self);
        }
        // Drawn on the CPU, because devices round `ln` and `cos` differently.
        let value = options.initializer.draw(dims, fans, self.next_key());
        self.placed(value, options.is_channels_last)
    }

    fn placed(&mut self, value: DynTensor, is_channels_last: bool) -> DynTensor {
        placed(&value, self.device, is_channels_last).unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            value
        })
    }
}

fn no_size(what: &str, axis: &str) -> Error {
    Error::Invalid(format!(
        "{what} needs a size for `{axis}`: build the model with `Init::seed(0).size({axis}, ..).build()`"
    ))
}

type Resolver = fn(&dyn Fn(&str) -> Option<usize>) -> Result<Dims, &'static str>;
