//! `#[derive(Debug)]` on a model.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse_quote;

use super::local;
use super::plan::Struct;
use crate::ast::Model;
use crate::tokens::mentions;

/// Unlike the standard derive, it asks `Debug` of the fields and not of the type parameters, which are mostly axes.
pub fn implementation(model: &Model, planned: &Struct) -> Option<TokenStream> {
    model.settings.debug.then(|| {
        let (mut generics, name, formatter) =
            (model.header.generics.clone(), &planned.name, local("formatter"));
        if generics.type_params().next().is_some() {
            // A bound on a field that holds the model itself could never be proved.
            let types =
                planned.slots.iter().map(|slot| &slot.ty).filter(|ty| !mentions(ty, &[&model.header.name]));
            for ty in types {
                generics
                    .make_where_clause()
                    .predicates
                    .push(parse_quote!(for<'__any> #ty: ::core::fmt::Debug));
            }
        }
        let (generics, arguments, bounds) = generics.split_for_impl();
        let idents: Vec<_> = planned.slots.iter().map(|slot| &slot.ident).collect();
        let keys = idents.iter().map(ToString::to_string);
        let title = name.to_string();
        quote! {
            #[automatically_derived]
            #[allow(non_shorthand_field_patterns, non_snake_case)]
            impl #generics ::core::fmt::Debug for #name #arguments #bounds {
                fn fmt(&self, #formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    let Self { #(#idents,)* .. } = self;
                    #formatter.debug_struct(#title) #(.field(#keys, &#idents))* .finish()
                }
            }
        }
    })
}
