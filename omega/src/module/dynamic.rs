//! A model without its type.

use super::{DynBuffer, DynParam, Module, Path, State, Visitor, slot};
use crate::Device;

/// Any [`Module`], as a trait object. A `&model` coerces to `&dyn DynModule`.
///
/// Code that only needs a model's tensors, such as an optimizer, takes this and is compiled once for all models.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a model", label = "not a `Module`")]
pub trait DynModule: Send + Sync {
    /// [`Module::visit`], from the model's root.
    fn visit_all(&self, visitor: &mut Visitor<'_>);
}

impl<M: Module> DynModule for M {
    fn visit_all(&self, visitor: &mut Visitor<'_>) {
        self.visit(&Path::ROOT, visitor);
    }
}

impl dyn DynModule + '_ {
    /// See [`Module::for_each_param`].
    pub fn for_each_param(&self, action: &mut dyn FnMut(&Path<'_>, &DynParam)) {
        let mut ties = slot::Ties::default();
        self.visit_all(&mut |path, state| {
            if let State::Param(param) = state
                && ties.is_first_sight(state.slot())
            {
                action(path, param);
            }
        });
    }

    /// See [`Module::named_params`].
    pub fn named_params(&self) -> Vec<(String, DynParam)> {
        let mut named = Vec::new();
        self.for_each_param(&mut |path, param| named.push((path.to_string(), param.share())));
        named
    }

    /// See [`Module::named_buffers`].
    pub fn named_buffers(&self) -> Vec<(String, DynBuffer)> {
        let (mut named, mut ties) = (Vec::new(), slot::Ties::default());
        self.visit_all(&mut |path, state| {
            if let State::Buffer(buffer) = state
                && ties.is_first_sight(state.slot())
            {
                named.push((path.to_string(), buffer.share()));
            }
        });
        named
    }

    /// The device of the model's first tensor, or the CPU if it has none.
    pub fn device(&self) -> Device {
        let mut first = None;
        self.visit_all(&mut |_, state| {
            first.get_or_insert_with(|| match state {
                State::Param(param) => param.device(),
                State::Buffer(buffer) => buffer.value().device(),
            });
        });
        first.unwrap_or(Device::CPU)
    }
}
