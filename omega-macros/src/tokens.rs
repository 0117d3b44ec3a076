//! Questions about tokens and types that more than one stage asks.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, GenericParam, Generics, Ident, Type};

/// Whether any of `names` occurs in `tokens`, inside macro calls too.
pub fn mentions(tokens: impl ToTokens, names: &[&Ident]) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => names.contains(&&ident),
        TokenTree::Group(group) => mentions(group.stream(), names),
        _ => false,
    })
}

/// `tokens` with `receiver` in place of each `self` that does not start a path.
pub fn with_receiver(tokens: TokenStream, receiver: &Ident) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    for at in 0..tokens.len() {
        let starts_path = matches!(tokens.get(at + 1), Some(TokenTree::Punct(next)) if next.as_char() == ':');
        match &tokens[at] {
            TokenTree::Ident(ident) if ident == "self" && !starts_path => {
                tokens[at] = receiver.clone().into()
            }
            TokenTree::Group(group) => {
                let mut changed = Group::new(group.delimiter(), with_receiver(group.stream(), receiver));
                changed.set_span(group.span());
                tokens[at] = changed.into();
            }
            _ => {}
        }
    }
    tokens.into_iter().collect()
}

/// A type as a person would write it.
pub fn spelled(tokens: impl ToTokens) -> String {
    let tight =
        [(" <", "<"), ("< ", "<"), (" >", ">"), (" ,", ","), (" ::", "::"), (":: ", "::"), (" ;", ";")];
    let text =
        tokens.into_token_stream().to_string().replace('\n', " ").replace(" ! ", "!").replace("! [", "![");
    tight.iter().fold(text, |text, (loose, tight)| text.replace(loose, tight))
}

/// A type without the invisible groups that `macro_rules!` leaves around it.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        _ => ty,
    }
}

/// A model's generic parameters, by whether its check can stand a symbol in for them.
pub struct Parameters<'a> {
    /// The `usize` constants.
    pub sizes: Vec<&'a Ident>,
    /// Types and other constants. A layer that mentions one is checked once they are known.
    pub others: Vec<&'a Ident>,
}

impl<'a> Parameters<'a> {
    pub fn of(generics: &'a Generics) -> Self {
        let (mut sizes, mut others) = (Vec::new(), Vec::new());
        for parameter in &generics.params {
            match parameter {
                GenericParam::Const(size) if spelled(&size.ty) == "usize" => sizes.push(&size.ident),
                GenericParam::Const(other) => others.push(&other.ident),
                GenericParam::Type(other) => others.push(&other.ident),
                GenericParam::Lifetime(other) => others.push(&other.lifetime.ident),
            }
        }
        Self { sizes, others }
    }
}

/// A generic argument that is to be inferred.
#[derive(Clone, Copy, PartialEq)]
pub enum Hole {
    /// `_`, for a constant.
    Size,
    /// `dim![_]`, for an axis type.
    Axis,
}

/// The holes in a layer's type, in order.
pub fn holes(ty: &Type) -> Vec<Hole> {
    let mut found = Vec::new();
    fill_holes(ty, |_, hole| {
        found.push(hole);
        TokenStream::new()
    });
    found
}

/// Replaces the n-th hole with `fill(n, its kind)`.
pub fn fill_holes(ty: &Type, fill: impl FnMut(usize, Hole) -> TokenStream) -> Type {
    struct Filler<F>(F, usize);

    impl<F: FnMut(usize, Hole) -> TokenStream> VisitMut for Filler<F> {
        fn visit_generic_argument_mut(&mut self, argument: &mut GenericArgument) {
            let hole = match argument {
                GenericArgument::Type(ty) => match ungrouped(ty) {
                    Type::Infer(_) => Some(Hole::Size),
                    Type::Macro(call) if call.mac.tokens.to_string() == "_" => Some(Hole::Axis),
                    _ => None,
                },
                _ => None,
            };
            let Some(hole) = hole else { return visit_mut::visit_generic_argument_mut(self, argument) };
            *argument = GenericArgument::Type(Type::Verbatim(self.0(self.1, hole)));
            self.1 += 1;
        }

        fn visit_type_macro_mut(&mut self, call: &mut syn::TypeMacro) {
            // The type form of `network!`, whose layers may have holes too.
            let parser = syn::punctuated::Punctuated::<Type, syn::Token![,]>::parse_terminated;
            if let Ok(mut layers) = call.mac.parse_body_with(parser) {
                let before = self.1;
                layers.iter_mut().for_each(|layer| self.visit_type_mut(layer));
                if self.1 > before {
                    call.mac.tokens = layers.into_token_stream();
                }
            }
        }
    }

    let mut ty = ty.clone();
    Filler(fill, 0).visit_type_mut(&mut ty);
    ty
}
