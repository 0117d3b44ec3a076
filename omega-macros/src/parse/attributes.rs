//! `#[model(..)]` on a struct, and `#[init]`, `#[option]`, `#[config]` and `#[size]` on its fields.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Ident, Member, Meta, Path, Result, Token, parenthesized, parse_quote};

use crate::ast::{DeclaredOption, Plain, Settings, Value};
use crate::axes::Axis;

fn list_in_parentheses<T>(input: ParseStream, item: fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let inner;
    parenthesized!(inner in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated_with(&inner, item)?.into_iter().collect())
}

fn declared_option(input: ParseStream) -> Result<DeclaredOption> {
    let at = input.span();
    let parse = || {
        let name = input.parse()?;
        input.parse::<Token![:]>()?;
        let ty = input.parse()?;
        input.parse::<Token![=]>()?;
        Ok(DeclaredOption { name, ty, default: Some(input.parse()?) })
    };
    parse().map_err(|_: Error| Error::new(at, "an option is declared as `name: Type = default`"))
}

fn tie(input: ParseStream) -> Result<(TokenStream, TokenStream, Option<Expr>)> {
    fn is_place(expr: &Expr) -> bool {
        match expr {
            Expr::Field(field) => is_place(&field.base),
            Expr::Index(index) => is_place(&index.expr),
            _ => syn::parse2::<Member>(expr.to_token_stream()).is_ok(),
        }
    }
    match input.parse()? {
        Expr::Assign(tie) if is_place(&tie.left) && is_place(&tie.right) => {
            let condition = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
            Ok((tie.left.into_token_stream(), tie.right.into_token_stream(), condition))
        }
        other => Err(Error::new_spanned(other, "a tie is written `head.weight = embed.weight`")),
    }
}

/// Adds the arguments of one `#[model(..)]` to `settings`.
pub fn read_settings(arguments: TokenStream, settings: &mut Settings) -> Result<()> {
    let parser = syn::meta::parser(|meta| {
        match meta.path.get_ident().map(Ident::to_string).as_deref() {
            Some("chain") => settings.chain = Some(meta.path.span()),
            Some("require") => settings.requires.extend(list_in_parentheses(meta.input, Expr::parse)?),
            Some("problem") => settings.problem = Some(meta.value()?.parse()?),
            Some("options") => settings.options.extend(list_in_parentheses(meta.input, declared_option)?),
            Some("tie") => settings.ties.extend(list_in_parentheses(meta.input, tie)?),
            _ => return Err(meta.error("expected `chain`, `require(..)`, `options(..)` or `tie(..)`")),
        }
        Ok(())
    });
    parser.parse2(arguments)
}

/// Reads further `#[model(..)]` attributes and returns the others. `Clone` is dropped from derives,
/// because every model gets one that keeps its ties. So is `Debug`, whose derive refuses `shape!` in a generic struct.
pub fn take_settings(attributes: Vec<Attribute>, settings: &mut Settings) -> Result<Vec<Attribute>> {
    let mut kept = Vec::new();
    for attribute in attributes {
        match &attribute.meta {
            Meta::Path(path) if path.is_ident("model") => {}
            Meta::List(list) if list.path.is_ident("model") => read_settings(list.tokens.clone(), settings)?,
            Meta::List(list) if list.path.is_ident("derive") => {
                let traits = list.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)?;
                settings.debug |= traits.iter().any(|path| path.is_ident("Debug"));
                let others = traits.iter().filter(|path| !path.is_ident("Clone") && !path.is_ident("Debug"));
                kept.push(parse_quote!(#[derive(#(#others),*)]));
            }
            _ => kept.push(attribute),
        }
    }
    Ok(kept)
}

fn starts_option(input: ParseStream) -> bool {
    input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==])
}

/// `name = value, ..`.
pub fn options(input: ParseStream) -> Result<Vec<(Ident, Expr)>> {
    let option = |input: ParseStream| {
        if !starts_option(input) {
            return Err(input.error("an option is given as `name = value`; sizes go in `<..>`"));
        }
        let name = input.call(Ident::parse_any)?;
        input.parse::<Token![=]>()?;
        Ok((name, input.parse()?))
    };
    Ok(Punctuated::<_, Token![,]>::parse_terminated_with(input, option)?.into_iter().collect())
}

/// Removes the attribute that says how `field` starts out, and reads it.
pub fn take_value(field: &mut syn::Field, settings: &mut Settings) -> Result<Value> {
    let is_ours = |attribute: &mut Attribute| {
        ["init", "option", "config", "size"].iter().any(|&name| attribute.path().is_ident(name))
    };
    let ours: Vec<_> = field.attrs.extract_if(.., is_ours).collect();
    let attribute = match &ours[..] {
        [] => return Ok(Value::Built(Vec::new())),
        [attribute] => attribute,
        [_, second, ..] => {
            return Err(Error::new_spanned(
                second,
                "a field takes only one of `#[init]`, `#[option]`, `#[config]` and `#[size]`",
            ));
        }
    };
    if attribute.path().is_ident("init") {
        return attribute.parse_args_with(|input: ParseStream| match starts_option(input) {
            true => options(input).map(Value::Built),
            false => input.parse().map(Value::Given),
        });
    }
    if attribute.path().is_ident("size") {
        return size(attribute);
    }
    let value = if matches!(attribute.meta, Meta::Path(_)) { None } else { Some(attribute.parse_args()?) };
    match &field.ident {
        Some(name) if attribute.path().is_ident("option") => {
            settings.options.push(DeclaredOption {
                name: name.clone(),
                ty: field.ty.clone(),
                default: value,
            });
            Ok(Value::Plain(Plain::Given(parse_quote!(::core::clone::Clone::clone(&#name)))))
        }
        _ => Ok(Value::Plain(value.map_or(Plain::Default, Plain::Given))),
    }
}

/// `#[size(Heads)]`.
pub fn size(attribute: &Attribute) -> Result<Value> {
    Ok(Value::Plain(Plain::Size(attribute.parse_args::<Axis>()?.ty)))
}
