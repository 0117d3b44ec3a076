//! Each macro's way through the stages. A mistake gives its error, and a stub in place of the code.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Item, Result, parse2};

use crate::ast::Model;
use crate::axes::{Axes, Axis};
use crate::{generate, parse, validate};

pub fn shape(input: TokenStream) -> TokenStream {
    type_or_stub(parse2::<Axes>(input).map(|axes| axes.to_type()))
}

pub fn dim(input: TokenStream) -> TokenStream {
    type_or_stub(parse2::<Axis>(input).map(|axis| axis.ty))
}

pub fn network(input: TokenStream) -> TokenStream {
    if parse::is_item(&input) {
        model_or_stub(parse::network(input.clone()), input)
    } else {
        type_or_stub(parse::layer_types(input).map(generate::chain_type))
    }
}

pub fn model(arguments: TokenStream, item: TokenStream) -> TokenStream {
    match parse2(item.clone()) {
        Ok(Item::Struct(definition)) => model_or_stub(parse::model(arguments, definition), item),
        Ok(Item::Impl(block)) => match validate::forward(arguments, &block) {
            Ok(forward) => generate::forward(forward),
            Err(error) => generate::layer_stub(block, &error),
        },
        Ok(_) => {
            let rule = "`#[model]` goes on a struct, or on the `impl` that holds its `forward`";
            let error = Error::new(Span::call_site(), rule).into_compile_error();
            quote!(#error #item)
        }
        // rustc reports the syntax error itself.
        Err(_) => item,
    }
}

pub fn tensors(item: TokenStream) -> TokenStream {
    match parse2::<syn::ItemStruct>(item) {
        Ok(definition) => generate::tensors(&definition.ident, &definition.generics, &definition.fields),
        Err(_) => {
            Error::new(Span::call_site(), "`Tensors` can be derived only for a struct").into_compile_error()
        }
    }
}

fn type_or_stub(ty: Result<TokenStream>) -> TokenStream {
    ty.unwrap_or_else(|error| generate::error_type(&error))
}

fn model_or_stub(parsed: Result<Model>, source: TokenStream) -> TokenStream {
    match parsed.and_then(|model| validate::model(&model).map(|()| model)) {
        Ok(model) => generate::model(&model),
        Err(error) => generate::model_stub(parse::header(source), &error),
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use proc_macro2::{Group, TokenTree};

    use super::*;

    /// Every stream that lacks one token of `tokens`, or has one of `extras` in its place or before it.
    fn slips(tokens: &TokenStream, extras: &[TokenTree]) -> Vec<TokenStream> {
        let tokens: Vec<_> = tokens.clone().into_iter().collect();
        let mut slipped = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let mut changes = vec![Vec::new()];
            changes.extend(
                extras.iter().flat_map(|extra| [vec![extra.clone()], vec![extra.clone(), token.clone()]]),
            );
            if let TokenTree::Group(group) = token {
                let inner = slips(&group.stream(), extras).into_iter();
                changes.extend(inner.map(|stream| vec![Group::new(group.delimiter(), stream).into()]));
            }
            let changed =
                |change: Vec<_>| [&tokens[..at], &change, &tokens[at + 1..]].concat().into_iter().collect();
            slipped.extend(changes.into_iter().map(changed));
        }
        slipped
    }

    fn never_panics(expand: fn(TokenStream) -> TokenStream, valid: TokenStream) {
        assert!(!expand(valid.clone()).to_string().contains("compile_error"));
        let extras: Vec<_> = quote!(_ dyn r#fn 1 {} () < & !).into_iter().collect();
        for source in slips(&valid, &extras).iter().map(TokenStream::to_string) {
            assert!(catch_unwind(|| expand(source.parse().unwrap())).is_ok(), "{source}");
        }
    }

    #[test]
    fn no_slip_of_one_token_panics() {
        never_panics(shape, quote!(Batch, 4 * D / H, { N + 1 }));
        never_panics(network, quote!(A<1>, [B; 2]));
        never_panics(network, quote!(struct N<T>: [Batch] of u32 -> [2] { a: repeat 2 { T(p = 1) } }));
        never_panics(
            network,
            quote!(struct N<const D: usize> { residual { A<_> } + { B }, concat(1) { C, {} } }),
        );
        never_panics(network, quote!(struct N<S> { repeat S::Depth - 1 { A }, #[size(Heads)] heads: usize }));
        let attribute = |item| model(TokenStream::new(), item);
        never_panics(
            attribute,
            quote!(
                #[model(tie(a = b), require(D))]
                struct N {
                    #[init(if = x)]
                    a: A,
                    #[option]
                    b: u8,
                }
            ),
        );
        never_panics(
            attribute,
            quote!(impl N { fn forward<S: HasLast<Last = D>>(&self, x: T<S>, _: &Ctx) -> T<S> {} }),
        );
        never_panics(attribute, quote!(impl N { fn forward(&self, x: T, _: &Ctx) -> U {} }));
    }
}
