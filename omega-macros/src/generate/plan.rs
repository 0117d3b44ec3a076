//! Lays a model's entries out as structs, fields, and the order in which they run.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Ident, Visibility};

use super::check::{Checker, Verdict, Wire};
use super::sizes::SizeExpr;
use crate::ast::{Branches, Entry, Field, Join, Model, Part, Value};
use crate::tokens::spelled;

pub struct Plan<'a> {
    /// The model's parts, then the model.
    pub structs: Vec<Struct<'a>>,
    /// The constants that check the shapes, and the aliases of inferred types.
    pub checks: TokenStream,
    /// The outcome of the check, if the fields run in order.
    pub verdict: Option<Verdict>,
    /// Whether it has a `recompute` block, for which the tape keeps a copy of the model.
    pub recomputes: bool,
}

pub struct Struct<'a> {
    pub name: Ident,
    pub is_part: bool,
    pub slots: Vec<Slot<'a>>,
    pub order: Vec<Node<'a>>,
    /// The types of its input and output, in a network with a signature.
    pub signature: Option<(TokenStream, TokenStream)>,
}

/// A field of a generated struct.
pub struct Slot<'a> {
    pub attributes: &'a [Attribute],
    pub visibility: &'a Visibility,
    pub ident: Ident,
    /// Its name among the parameters' dotted names.
    pub key: String,
    /// What messages call it.
    pub label: String,
    pub span: Span,
    pub ty: TokenStream,
    /// `None` for a part, which is built with the model's own options.
    pub value: Option<&'a Value>,
    /// The length of a part that is a `Vec`.
    pub count: Option<&'a Expr>,
    /// Its input type and how it is run, in a network with a signature. `None` runs it untyped.
    pub step: Option<(TokenStream, TokenStream)>,
}

pub enum Node<'a> {
    /// The slot at this index.
    Layer(usize),
    Branches(&'a Join, Vec<Vec<Node<'a>>>),
    Recompute(Vec<Node<'a>>),
}

impl<'a> Plan<'a> {
    pub fn new(model: &'a Model) -> Self {
        let mut planner =
            Planner { model, checker: Checker::new(model), structs: Vec::new(), recomputes: false };
        let mut wire = model.settings.chain.map(|_| planner.checker.start());
        let mut planned = planner.lay_out(model.header.name.clone(), &model.entries, &mut wire);
        planned.is_part = false;
        planned.signature =
            model.signature.as_ref().map(|both| (both.input.to_type(), both.output.to_type()));
        let verdict = wire.map(|wire| planner.checker.finish(&wire));
        planner.structs.push(planned);
        Self {
            structs: planner.structs,
            checks: planner.checker.items,
            verdict,
            recomputes: planner.recomputes,
        }
    }
}

struct Planner<'a> {
    model: &'a Model,
    checker: Checker<'a>,
    structs: Vec<Struct<'a>>,
    recomputes: bool,
}

impl<'a> Planner<'a> {
    fn lay_out(&mut self, name: Ident, entries: &'a [Entry], wire: &mut Option<Wire>) -> Struct<'a> {
        let (mut slots, mut order) = (Vec::new(), Vec::new());
        for entry in entries {
            self.entry(entry, &mut slots, &mut order, wire);
        }
        Struct { name, is_part: true, slots, order, signature: None }
    }

    fn entry(
        &mut self,
        entry: &'a Entry,
        slots: &mut Vec<Slot<'a>>,
        order: &mut Vec<Node<'a>>,
        wire: &mut Option<Wire>,
    ) {
        match entry {
            Entry::Field(field) => {
                let mut slot = field_slot(field, slots.len());
                if let (Some(wire), false) = (wire, matches!(field.value, Value::Plain(_))) {
                    self.checker.layer(&field.ty, &mut slot, wire);
                    order.push(Node::Layer(slots.len()));
                }
                slots.push(slot);
            }
            Entry::Sequence(entries) => {
                entries.iter().for_each(|entry| self.entry(entry, slots, order, wire))
            }
            Entry::Recompute(_, entries) => {
                let mut inner = Vec::new();
                entries.iter().for_each(|entry| self.entry(entry, slots, &mut inner, wire));
                order.push(Node::Recompute(inner));
                self.recomputes = true;
            }
            Entry::Branches(Branches { span, join, branches }) => {
                let (mut ends, mut orders) = (Vec::new(), Vec::new());
                for branch in branches {
                    let (mut end, mut order) = (wire.clone(), Vec::new());
                    self.entry(branch, slots, &mut order, &mut end);
                    ends.extend(end);
                    orders.push(order);
                }
                *wire = ends.into_iter().reduce(|left, right| self.checker.join(*span, join, &left, &right));
                order.push(Node::Branches(join, orders));
            }
            Entry::Part(part) => {
                order.push(Node::Layer(slots.len()));
                slots.push(self.part(part, slots.len(), wire));
            }
        }
    }

    fn part(&mut self, part: &'a Part, position: usize, wire: &mut Option<Wire>) -> Slot<'a> {
        let (name, before) = (self.checker.fresh("Part"), wire.clone());
        let mut planned = self.lay_out(name.clone(), &part.entries, wire);
        let (ident, key) = names(part.name.as_ref(), position);
        let label = if part.name.is_some() { key.clone() } else { "repeat".to_owned() };
        if let (Some(before), Some(after)) = (before, wire) {
            if part.count.is_some() {
                *after = self.checker.repeat(part.span, &label, &before, after);
            }
            planned.signature = self.checker.tensor_type(&before).zip(self.checker.tensor_type(after));
        }
        self.structs.push(planned);
        let (_, arguments, _) = self.model.header.generics.split_for_impl();
        let (ty, count) = match &part.count {
            Some(count) if SizeExpr::new(self.model, count).is_constant() => {
                (quote!([#name #arguments; #count]), None)
            }
            Some(count) => (quote!(::std::vec::Vec<#name #arguments>), Some(count)),
            None => (quote!(#name #arguments), None),
        };
        let (attributes, visibility) = (&part.attributes, &self.model.header.visibility);
        Slot {
            attributes,
            visibility,
            ident,
            key,
            label,
            span: part.span,
            ty,
            value: None,
            count,
            step: None,
        }
    }
}

/// A field's identifier and key. An unnamed one is known by its position, as in PyTorch's `Sequential`.
fn names(name: Option<&Ident>, position: usize) -> (Ident, String) {
    match name {
        Some(name) => (name.clone(), name.unraw().to_string()),
        None => (format_ident!("_{position}"), position.to_string()),
    }
}

fn field_slot(field: &Field, position: usize) -> Slot<'_> {
    let (ident, key) = names(field.name.as_ref(), position);
    let (label, span) = match &field.name {
        Some(name) => (key.clone(), name.span()),
        None => (spelled(&field.ty), field.ty.span()),
    };
    let Field { attributes, visibility, ty, value, .. } = field;
    Slot {
        attributes,
        visibility,
        ident,
        key,
        label,
        span,
        ty: ty.to_token_stream(),
        value: Some(value),
        count: None,
        step: None,
    }
}
