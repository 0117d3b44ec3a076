//! The tree of `ast` to code.
//!
//! `plan` turns a model's entries into structs and the order in which their fields run, while `check`
//! follows the shapes through them. `module` and `layer` then write the impls.

mod check;
mod debug;
mod forward;
mod layer;
mod module;
mod plan;
mod sizes;
mod tensors;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, GenericParam, Ident, ImplItem, ItemImpl, Type, parse_quote};

use crate::ast::{Header, Model};
pub use forward::forward;
pub use tensors::tensors;

/// The module that generated code calls into.
fn private() -> TokenStream {
    quote!(::omega::__private)
}

/// A local variable that the user's expressions cannot see.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Generated items answer to no lint in the user's crate.
fn quiet() -> TokenStream {
    quote!(#[allow(
        dead_code,
        missing_docs,
        non_camel_case_types,
        non_upper_case_globals,
        private_bounds,
        private_interfaces,
        unused_braces,
        unused_imports,
        unused_variables,
        clippy::all,
        clippy::pedantic
    )])
}

pub fn model(model: &Model) -> TokenStream {
    let plan = plan::Plan::new(model);
    let checks = &plan.checks;
    let structs = plan.structs.iter().map(|planned| module::definition(model, planned));
    let (options, quiet) = (module::options(model), quiet());
    let modules = plan.structs.iter().map(|planned| module::implementation(model, &plan, planned));
    let layers = plan.structs.iter().map(|planned| layer::implementation(model, &plan, planned));
    let debugs = plan.structs.iter().map(|planned| debug::implementation(model, planned));
    quote! {
        #(#structs)*
        #checks
        #quiet
        const _: () = {
            #options
            #(#modules)*
            #(#layers)*
            #(#debugs)*
        };
    }
}

pub fn chain_type(layers: Vec<Type>) -> TokenStream {
    quote!(::omega::module::Chain<(#(#layers,)*)>)
}

/// The error, inside a type. rustc says nothing more about code that uses such a type.
pub fn error_type(error: &Error) -> TokenStream {
    let first = error.into_iter().next().map(Error::into_compile_error);
    quote!([(); #first])
}

/// Stands in for a model that could not be generated, so that its uses add no errors.
pub fn model_stub(header: Option<Header>, error: &Error) -> TokenStream {
    let Some(Header { visibility, name, mut generics }) = header else { return error.to_compile_error() };
    for parameter in &mut generics.params {
        if let GenericParam::Type(parameter) = parameter {
            parameter.bounds.clear();
        }
    }
    let (quiet, error) = (quiet(), error_type(error));
    let types = generics.type_params().map(|parameter| &parameter.ident);
    quote!(#quiet #visibility type #name #generics = (#error, #(#types),*);)
}

/// Stands in for a `forward` that could not be used.
pub fn layer_stub(mut block: ItemImpl, error: &Error) -> TokenStream {
    block.items.retain(|item| !matches!(item, ImplItem::Fn(function) if function.sig.ident == "forward"));
    let rest = block.trait_.is_none().then_some(&block);
    let mut generics = block.generics.clone();
    generics.params.push(parse_quote!(__Input));
    let ((generics, _, bounds), layer, error) =
        (generics.split_for_impl(), &block.self_ty, error_type(error));
    quote! {
        #rest
        impl #generics ::omega::Layer<__Input> for #layer #bounds {
            type Out = #error;

            fn forward(&self, _: __Input, _: &::omega::Ctx) -> Self::Out {
                ::core::unreachable!()
            }
        }
    }
}
