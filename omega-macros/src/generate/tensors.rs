//! `#[derive(Tensors)]`: a struct is its fields, in order.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Fields, Generics, Ident, parse_quote};

use crate::tokens::mentions;

pub fn tensors(name: &Ident, generics: &Generics, fields: &Fields) -> TokenStream {
    let (members, types): (Vec<_>, Vec<_>) =
        fields.members().zip(fields.iter().map(|field| &field.ty)).unzip();
    let parameters: Vec<_> = generics.type_params().map(|parameter| &parameter.ident).collect();
    let (mut of_tensors, mut of_rows) = (generics.clone(), generics.clone());
    for ty in &types {
        if mentions(ty, &parameters) {
            of_tensors.make_where_clause().predicates.push(parse_quote!(#ty: ::omega::Tensors));
        }
        // The binder lets a bound be false, as it is for a struct that is no batch.
        of_rows.make_where_clause().predicates.push(parse_quote!(for<'__any> #ty: ::omega::data::Rows));
    }
    of_rows
        .make_where_clause()
        .predicates
        .push(parse_quote!(Self: ::omega::Tensors + ::core::marker::Send + 'static));
    // Each field's own span, so that one that is no tensor is reported there, and once.
    let traits: Vec<_> =
        types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as ::omega::Tensors>)).collect();
    let ((generics, arguments, bounds), row_bounds) = (of_tensors.split_for_impl(), &of_rows.where_clause);
    quote! {
        #[automatically_derived]
        impl #generics ::omega::Tensors for #name #arguments #bounds {
            type Gradient = Self;

            fn to_list(&self) -> ::std::vec::Vec<::omega::DynTensor> {
                let mut list = ::std::vec::Vec::new();
                #(list.extend(#traits::to_list(&self.#members));)*
                list
            }

            fn assemble(tensors: &mut dyn ::core::iter::Iterator<Item = ::omega::DynTensor>) -> Self {
                Self { #(#members: #traits::assemble(tensors),)* }
            }

            fn list_axes(&self, list: &mut ::std::vec::Vec<&'static [::omega::shape::Size]>) {
                #(#traits::list_axes(&self.#members, list);)*
            }
        }

        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #generics ::omega::data::Rows for #name #arguments #row_bounds {}
    }
}
