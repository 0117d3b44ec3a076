//! The shape check of a network: one constant for the tensor between each two layers.
//!
//! `cargo check` evaluates constant items but no constant inside a function, so each step is an item.
//! A mistake travels on as a value, and only the step that found it reports it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit::{self, Visit};
use syn::{GenericArgument, Ident, Type};

use super::plan::Slot;
use super::{private, quiet};
use crate::ast::{Entry, Join, Model, TensorType, Value};
use crate::axes::{MAX_RANK, is_type_name};
use crate::tokens::{Hole, Parameters, fill_holes, holes, mentions};

/// As many as omega can pick from.
const MOST_CANDIDATES: usize = 32;

/// The tensor between two layers.
#[derive(Clone)]
pub struct Wire {
    /// The constant that describes it.
    flow: Ident,
    /// The entry that made it.
    span: Span,
}

impl TensorType {
    pub fn to_type(&self) -> TokenStream {
        let (shape, element) = (self.axes.to_type(), self.element.iter());
        quote!(::omega::Tensor<#shape #(, #element)*>)
    }
}

/// The outcome of a network's check.
pub struct Verdict {
    /// The constant that says whether it failed.
    pub failed: Ident,
    /// A type that is an error if it failed, for a network without a signature.
    pub gate: Ident,
}

/// A statement that stops the compilation at `span` if the text is not empty.
fn report_statement(span: Span, text: &TokenStream) -> TokenStream {
    let problem = Ident::new("problem", span);
    let report = quote_spanned!(span=> ::omega::shape::Text::report(&#problem));
    quote!(let #problem = #text; #report;)
}

/// The same as an item.
pub fn report(span: Span, text: &TokenStream) -> TokenStream {
    let (quiet, statement) = (quiet(), report_statement(span, text));
    quote!(#quiet const _: () = { #statement };)
}

pub struct Checker<'a> {
    pub items: TokenStream,
    /// A statement for each step, which reports its mistake.
    reports: TokenStream,
    model: &'a Model,
    parameters: Parameters<'a>,
    /// `<const D: usize>`, `<D>` and `<{ the stand-in for D }>`, for the sizes alone.
    declared: TokenStream,
    passed: TokenStream,
    stood_in: TokenStream,
    /// The alias for the list of types from which an axis that is not a number is rebuilt.
    candidates: Ident,
    count: usize,
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model) -> Self {
        let (parameters, private) = (Parameters::of(&model.header.generics), private());
        let (sizes, positions) = (&parameters.sizes, 0..parameters.sizes.len());
        Self {
            items: TokenStream::new(),
            reports: TokenStream::new(),
            model,
            declared: quote!(<#(const #sizes: usize),*>),
            passed: quote!(<#(#sizes),*>),
            stood_in: quote!(<#({ #private::DimExpr::symbol(#positions) }),*>),
            parameters,
            candidates: format_ident!("__{}Axes", model.header.name, span = Span::call_site()),
            count: 0,
        }
    }

    pub fn fresh(&mut self, kind: &str) -> Ident {
        self.count += 1;
        format_ident!("__{}{kind}{}", self.model.header.name, self.count, span = Span::call_site())
    }

    fn constant(&mut self, kind: &str, ty: TokenStream, value: TokenStream) -> Ident {
        let (name, quiet) = (self.fresh(kind), quiet());
        self.items.extend(quote!(#quiet const #name: #ty = #value;));
        name
    }

    /// Declares an alias that is generic over the model's sizes.
    fn alias(&mut self, kind: &str, ty: impl ToTokens) -> Ident {
        let (name, quiet) = (self.fresh(kind), quiet());
        let declared = &self.declared;
        self.items.extend(quote!(#quiet type #name #declared = #ty;));
        name
    }

    /// `ty` with stand-ins for the model's sizes.
    fn stand_in(&mut self, ty: impl ToTokens) -> TokenStream {
        if !mentions(&ty, &self.parameters.sizes) {
            return ty.into_token_stream();
        }
        let (alias, stood_in) = (self.alias("Type", ty), &self.stood_in);
        quote!(#alias #stood_in)
    }

    fn wire(&mut self, span: Span, flow: TokenStream) -> Wire {
        let private = private();
        let flow = self.constant("ShapeCheck", quote!(#private::ShapeCheck), flow);
        self.reports.extend(report_statement(span, &quote!(#flow.problem())));
        Wire { flow, span }
    }

    fn pattern(&mut self, tensor: &TensorType) -> TokenStream {
        let (private, others) = (private(), &self.parameters.others);
        let known =
            |ty: &TokenStream| if mentions(ty, others) { quote!(#private::AnyAxis) } else { ty.clone() };
        let axes: Vec<_> = tensor.axes.0.iter().map(known).collect();
        let element = tensor.element.as_ref().map_or(quote!(f32), ToTokens::to_token_stream);
        if mentions(&element, others) {
            return quote!(#private::ShapePattern::UNKNOWN);
        }
        let ty = self.stand_in(quote!(::omega::Tensor<(#(#axes,)*), #element>));
        quote!(<#ty as #private::SingleTensor>::PATTERN)
    }

    pub fn start(&mut self) -> Wire {
        let (private, model) = (private(), self.model);
        let mut candidates =
            Candidates(self.parameters.sizes.iter().map(|size| quote!(::omega::Const<#size>)).collect());
        candidates.0.extend(["Batch", "Seq", "Height", "Width"].map(|name| {
            let name = format_ident!("{name}");
            quote!(::omega::#name)
        }));
        for signature in model.signature.iter() {
            candidates.0.extend(signature.input.axes.0.iter().chain(&signature.output.axes.0).cloned());
        }
        let mut layers = Vec::new();
        collect_layers(&model.entries, &mut layers);
        layers.iter().for_each(|layer| candidates.visit_type(layer));
        let candidates = candidates.distinct(&self.parameters.others);

        let list = candidates.iter().rev().fold(quote!(()), |rest, candidate| quote!((#candidate, #rest)));
        let (name, declared, quiet) = (&self.candidates, &self.declared, quiet());
        self.items.extend(quote!(#quiet type #name #declared = #list;));
        let stood_in: Vec<_> = candidates.iter().map(|candidate| self.stand_in(candidate)).collect();
        let symbols: Vec<_> = self.parameters.sizes.iter().map(ToString::to_string).collect();
        let input = match (&model.signature, layers.first()) {
            (Some(signature), _) => self.pattern(&signature.input),
            (None, Some(first)) if holes(first).is_empty() && !mentions(first, &self.parameters.others) => {
                let first = self.stand_in(first);
                quote!(#private::facts!(#first).rule.input())
            }
            (None, _) => quote!(#private::ShapePattern::UNKNOWN),
        };
        let flow = quote!({
            use #private::Fallback as _;
            const CANDIDATES: &[#private::DimExpr] = &[#(#private::Probe::<#stood_in>::EXPR),*];
            #private::ShapeCheck::new(#input, &[#(#symbols),*], CANDIDATES)
        });
        Wire {
            flow: self.constant("ShapeCheck", quote!(#private::ShapeCheck), flow),
            span: model.header.name.span(),
        }
    }

    /// Compares the last wire with the signature, and reports the first mistake.
    pub fn finish(&mut self, last: &Wire) -> Verdict {
        let mut flow = last.flow.clone();
        if let Some(signature) = &self.model.signature {
            let (output, name) = (self.pattern(&signature.output), self.model.header.name.to_string());
            flow = self.wire(last.span, quote!(#flow.declared_as(&#output, #name))).flow;
        }
        let failed = self.constant("Failed", quote!(bool), quote!(#flow.failed()));
        let gate = format_ident!("__{}Shapes", self.model.header.name, span = Span::call_site());
        let (quiet, reports) = (quiet(), &self.reports);
        self.items.extend(match self.model.signature {
            Some(_) => quote!(#quiet const _: () = { #reports };),
            None => quote!(#quiet type #gate = [(); { #reports 0 }];),
        });
        Verdict { failed, gate }
    }

    /// The alias for a wire's type, rebuilt from its constant so that no mistake shows in a type.
    fn wire_alias(&mut self, wire: &Wire) -> Ident {
        let (private, flow) = (private(), &wire.flow);
        let axes = (0..MAX_RANK).map(|axis| self.axis_type(&quote!(#flow.axis(#axis))));
        let ty = quote!(#private::TensorOf<{ #flow.rank() }, { #flow.element() }, (#(#axes,)*)>);
        self.alias("Tensor", ty)
    }

    /// The type of a wire, in a network with a signature.
    pub fn tensor_type(&mut self, wire: &Wire) -> Option<TokenStream> {
        self.model.signature.as_ref()?;
        let (alias, passed) = (self.wire_alias(wire), &self.passed);
        Some(quote!(#alias #passed))
    }

    fn axis_type(&self, recipe: &TokenStream) -> TokenStream {
        let (private, candidates, passed) = (private(), &self.candidates, &self.passed);
        quote!(#private::AxisOf<#candidates #passed, { #recipe.kind }, { #recipe.size }>)
    }

    /// Passes `wire` through a layer, and fills in the slot's type and how it is run.
    pub fn layer(&mut self, ty: &Type, slot: &mut Slot, wire: &mut Wire) {
        let (private, label, span) = (private(), slot.label.clone(), slot.span);
        if mentions(ty, &self.parameters.others) {
            let flow = &wire.flow;
            *wire = self.wire(span, quote!(#flow.through_unknown(#label)));
            return;
        }
        if !holes(ty).is_empty() {
            slot.ty = self.infer(ty, &label, span, wire);
        }
        let (layer, flow) = (self.stand_in(&slot.ty), wire.flow.clone());
        let facts = self.constant("Facts", quote!(#private::Facts), quote!(#private::facts!(#layer)));
        if self.model.signature.is_none() {
            *wire =
                self.wire(span, quote!(#flow.through_layer(#label, &#facts, ::core::option::Option::None)));
            return;
        }
        let (input, mode) = (self.wire_alias(wire), quote!({ #flow.mode(&#facts) }));
        let (passed, stood_in) = (&self.passed, &self.stood_in);
        slot.step = Some((quote!(#input #passed), mode.clone()));
        let output = quote!({
            use #private::Fallback as _;
            #private::Typed::<#layer, #input #stood_in, #mode>::OUTPUT
        });
        *wire = self
            .wire(span, quote!(#flow.through_layer(#label, &#facts, ::core::option::Option::Some(#output))));
    }

    /// The type of a layer with its holes filled.
    fn infer(&mut self, ty: &Type, label: &str, span: Span, wire: &mut Wire) -> TokenStream {
        let (private, kinds, flow) = (private(), holes(ty), wire.flow.clone());
        let probed = self.stand_in(fill_holes(ty, |n, kind| match kind {
            Hole::Size => quote!({ #private::DimExpr::hole(#n) }),
            Hole::Axis => quote!(::omega::Const<{ #private::DimExpr::hole(#n) }>),
        }));
        let are_axes = kinds.iter().map(|&kind| kind == Hole::Axis);
        let value = quote!(#flow.infer(#label, &#private::facts!(#probed).rule, &[#(#are_axes),*]));
        let inferred = self.constant("Inferred", quote!(#private::Inferred), value);
        *wire = self.wire(span, quote!(#inferred.flow));

        // No type can pick a constant, so there is a type for each way to fill the holes with a number or
        // with one of the model's sizes. `choice` has a digit for each hole.
        let sizes = &self.parameters.sizes;
        let base = sizes.len() + 1;
        let filled = |choice: usize| {
            fill_holes(ty, |n, kind| match (kind, choice / base.pow(n as u32) % base) {
                (Hole::Axis, _) => self.axis_type(&quote!(#inferred.axis(#n))),
                (Hole::Size, 0) => quote!({ #inferred.size(#n) }),
                (Hole::Size, digit) => sizes[digit - 1].to_token_stream(),
            })
        };
        let choices: Vec<_> = (0..base.pow(kinds.len() as u32)).map(filled).collect();
        let (declared, passed) = (self.declared.clone(), self.passed.clone());
        let mut layer = choices[0].to_token_stream();
        if choices.len() > 1 {
            let (chooser, quiet, numbers) = (self.fresh("Choice"), quiet(), 0..choices.len());
            self.items.extend(quote! {
                #quiet trait #chooser #declared { type Layer; }
                #(#quiet impl #declared #chooser #passed for #private::Pick<#numbers> { type Layer = #choices; })*
            });
            layer = quote!(<#private::Pick<{ #inferred.choice() }> as #chooser #passed>::Layer);
        }
        let mut alias = self.alias("Layer", layer);
        alias.set_span(syn::spanned::Spanned::span(ty));
        quote!(#alias #passed)
    }

    pub fn join(&mut self, span: Span, join: &Join, left: &Wire, right: &Wire) -> Wire {
        let (left, right) = (&left.flow, &right.flow);
        self.wire(span, quote!(#left.joined(&#right, #join)))
    }

    pub fn repeat(&mut self, span: Span, label: &str, before: &Wire, after: &Wire) -> Wire {
        let (before, after) = (&before.flow, &after.flow);
        self.wire(span, quote!(#after.repeated(&#before, #label)))
    }
}

impl ToTokens for Join {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let private = private();
        tokens.extend(match self {
            Join::Residual => quote!(#private::Join::Residual),
            Join::Add => quote!(#private::Join::Add),
            Join::Skip => quote!(#private::Join::Skip),
            Join::Concat(Some(axis)) => quote!(#private::Join::ConcatAt(#axis)),
            Join::Concat(None) => quote!(#private::Join::ConcatLast),
        });
    }
}

fn collect_layers<'a>(entries: &'a [Entry], layers: &mut Vec<&'a Type>) {
    for entry in entries {
        match entry {
            Entry::Field(field) if matches!(field.value, Value::Plain(_)) => {}
            Entry::Field(field) => layers.push(&field.ty),
            Entry::Sequence(entries) | Entry::Recompute(_, entries) => collect_layers(entries, layers),
            Entry::Branches(branches) => collect_layers(&branches.branches, layers),
            Entry::Part(part) => collect_layers(&part.entries, layers),
        }
    }
}

/// Types that may be axes. Those that are not do no harm.
struct Candidates(Vec<TokenStream>);

impl Candidates {
    fn distinct(self, unknown: &[&Ident]) -> Vec<TokenStream> {
        let mut distinct: Vec<TokenStream> = Vec::new();
        for candidate in self.0.into_iter().filter(|candidate| !mentions(candidate, unknown)) {
            if distinct.iter().all(|earlier| earlier.to_string() != candidate.to_string()) {
                distinct.push(candidate);
            }
        }
        distinct.truncate(MOST_CANDIDATES);
        distinct
    }
}

impl Visit<'_> for Candidates {
    fn visit_generic_argument(&mut self, argument: &GenericArgument) {
        match argument {
            GenericArgument::Type(Type::Path(name))
                if is_type_name(&name.path)
                    && name.path.segments.iter().all(|part| part.arguments.is_none()) =>
            {
                self.0.push(name.to_token_stream());
            }
            _ => visit::visit_generic_argument(self, argument),
        }
    }
}
