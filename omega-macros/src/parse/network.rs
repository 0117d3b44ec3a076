//! The two forms of `network!`.

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::token::{Brace, Bracket, Paren};
use syn::{
    Attribute, Error, Expr, Ident, LitInt, Result, Token, Type, Visibility, WhereClause, braced, bracketed,
    parenthesized,
};

use super::{attributes, parse_header};
use crate::ast::{Branches, Entry, Field, Join, Model, Part, Settings, Signature, TensorType, Value};
use crate::tokens::holes;

mod keyword {
    syn::custom_keyword!(add);
    syn::custom_keyword!(concat);
    syn::custom_keyword!(of);
    syn::custom_keyword!(recompute);
    syn::custom_keyword!(repeat);
    syn::custom_keyword!(residual);
    syn::custom_keyword!(skip);
    syn::custom_keyword!(Last);
}

/// As many layers as omega has tuple impls for.
const MOST_LAYER_TYPES: usize = 12;
const SIGNATURE: &str = "a signature is written `: [Batch, 784] -> [Batch, 10]`";

/// The item form.
pub fn network(input: TokenStream) -> Result<Model> {
    let parser = |input: ParseStream| {
        let mut settings = Settings { chain: Some(Span::call_site()), ..Settings::default() };
        let attributes = attributes::take_settings(input.call(Attribute::parse_outer)?, &mut settings)?;
        let mut header = parse_header(input)?;
        let signature = input.parse::<Option<Token![:]>>()?.map(|_| signature(input)).transpose()?;
        header.generics.where_clause = input.parse::<Option<WhereClause>>()?;
        if input.peek(Bracket) {
            return Err(input.error(SIGNATURE));
        }
        let entries = Entries { visibility: &header.visibility }.block(input)?;
        if !input.is_empty() {
            return Err(input.error("`network!` declares one struct; start another `network!` for the next"));
        }
        Ok(Model { attributes, header, settings, signature, entries, is_unit: false })
    };
    parser.parse2(input)
}

/// The type form.
pub fn layer_types(input: TokenStream) -> Result<Vec<Type>> {
    let parser = |input: ParseStream| {
        let mut layers = Vec::new();
        for entry in (Entries { visibility: &Visibility::Inherited }).list(input)? {
            match entry {
                Entry::Field(field)
                    if field.name.is_none()
                        && matches!(&field.value, Value::Built(options) if options.is_empty())
                        && holes(&field.ty).is_empty() =>
                {
                    layers.push(field.ty);
                }
                _ => {
                    return Err(Error::new(
                        Span::call_site(),
                        "`network![..]` lists layer types only; names, options, blocks and `_` need `network! { struct Name { .. } }`",
                    ));
                }
            }
        }
        if !(1..=MOST_LAYER_TYPES).contains(&layers.len()) {
            return Err(Error::new(
                Span::call_site(),
                "`network![..]` lists 1 to 12 layers; declare a struct for more",
            ));
        }
        Ok(layers)
    };
    parser.parse2(input)
}

fn signature(input: ParseStream) -> Result<Signature> {
    let from = tensor_type(input)?;
    input.parse::<Token![->]>().map_err(|error| Error::new(error.span(), SIGNATURE))?;
    Ok(Signature { input: from, output: tensor_type(input)? })
}

fn tensor_type(input: ParseStream) -> Result<TensorType> {
    if !input.peek(Bracket) {
        return Err(input.error(SIGNATURE));
    }
    let inner;
    bracketed!(inner in input);
    if let Some(hole) = inner.cursor().token_stream().into_iter().find(|token| token.to_string() == "_") {
        return Err(Error::new(hole.span(), "a signature gives every axis; `_` is for the layers"));
    }
    let axes = inner.parse()?;
    let element = input.parse::<Option<keyword::of>>()?.map(|_| input.parse()).transpose()?;
    Ok(TensorType { axes, element })
}

/// A layer's type. `Dropout(p = 0.1)` must not be read as a type like `Fn(A)`, so it is cut out first.
fn layer_type(input: ParseStream) -> Result<Type> {
    let (start, mut tokens, mut depth) = (input.span(), TokenStream::new(), 0usize);
    let mut ends_in_name = false;
    while !input.is_empty() {
        let complete = depth == 0 && !tokens.is_empty();
        let follows_name = ends_in_name && (input.peek(Ident) || input.peek(Brace));
        if complete
            && (input.peek(Token![,])
                || input.peek(Token![=])
                || follows_name
                || ends_in_name && input.peek(Paren))
        {
            break;
        }
        let token: TokenTree = input.parse()?;
        ends_in_name = match &token {
            TokenTree::Punct(punct) if punct.as_char() == '<' => {
                depth += 1;
                false
            }
            TokenTree::Punct(punct) if punct.as_char() == '>' => {
                depth = depth.saturating_sub(1);
                true
            }
            TokenTree::Punct(_) => false,
            _ => true,
        };
        tokens.extend([token]);
    }
    syn::parse2(tokens).map_err(|_| Error::new(start, "expected a layer, such as `Linear<_, 10>`"))
}

struct Entries<'a> {
    visibility: &'a Visibility,
}

impl Entries<'_> {
    fn block(&self, input: ParseStream) -> Result<Vec<Entry>> {
        if !input.peek(Brace) {
            return Err(input.error("expected layers in braces"));
        }
        let inner;
        braced!(inner in input);
        self.list(&inner)
    }

    fn list(&self, input: ParseStream) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while !input.is_empty() {
            entries.push(self.entry(input)?);
            if input.peek(Brace) {
                return Err(input.error(
                    "the blocks are `residual`, `skip`, `add`, `concat(axis)`, `repeat count` and `recompute`",
                ));
            }
            if !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                return Err(input.error("expected a comma between two layers"));
            }
        }
        Ok(entries)
    }

    fn entry(&self, input: ParseStream) -> Result<Entry> {
        let attributes = input.call(Attribute::parse_outer)?;
        let mut name = None;
        if input.peek2(Token![:]) && !input.peek2(Token![::]) && !input.peek(Token![::]) {
            name = Some(input.parse::<Ident>()?);
            input.parse::<Token![:]>()?;
        }
        let span = input.span();
        let is_path = input.peek2(Token![::]);
        if !is_path && input.parse::<Option<keyword::repeat>>()?.is_some() {
            if input.peek(Brace) && !input.peek2(Brace) {
                return Err(Error::new(span, "`repeat` needs a count: `repeat 3 { .. }`"));
            }
            let (count, entries) = (Some(Expr::parse_without_eager_brace(input)?), self.block(input)?);
            return Ok(Entry::Part(Box::new(Part { attributes, name, span, count, entries })));
        }
        let block = if is_path { None } else { self.block_entry(input)? };
        match block {
            Some(block) if name.is_some() => {
                Ok(Entry::Part(Box::new(Part { attributes, name, span, count: None, entries: vec![block] })))
            }
            Some(block) => Ok(block),
            None => self.layer(input, attributes, name),
        }
    }

    /// An entry that holds others and has no struct of its own, if one comes next.
    fn block_entry(&self, input: ParseStream) -> Result<Option<Entry>> {
        let span = input.span();
        let (join, branches) = if input.peek(Brace) {
            return Ok(Some(Entry::Sequence(self.block(input)?)));
        } else if input.parse::<Option<keyword::recompute>>()?.is_some() {
            return Ok(Some(Entry::Recompute(span, self.block(input)?)));
        } else if input.parse::<Option<keyword::residual>>()?.is_some() {
            let body = self.block(input)?;
            let shortcut = input.parse::<Option<Token![+]>>()?.map(|_| self.block(input)).transpose()?;
            (Join::Residual, vec![Entry::Sequence(body), Entry::Sequence(shortcut.unwrap_or_default())])
        } else if input.parse::<Option<keyword::skip>>()?.is_some() {
            (Join::Skip, vec![Entry::Sequence(Vec::new()), Entry::Sequence(self.block(input)?)])
        } else if input.parse::<Option<keyword::add>>()?.is_some() {
            (Join::Add, self.block(input)?)
        } else if input.parse::<Option<keyword::concat>>()?.is_some() {
            let rule = "`concat` needs an axis, a position or `Last`: `concat(1) { .. }`";
            (Join::Concat(concat_axis(input).map_err(|_| Error::new(span, rule))?), self.block(input)?)
        } else {
            return Ok(None);
        };
        Ok(Some(Entry::Branches(Branches { span, join, branches })))
    }

    fn layer(
        &self,
        input: ParseStream,
        mut attributes: Vec<Attribute>,
        name: Option<Ident>,
    ) -> Result<Entry> {
        let ty = layer_type(input)?;
        let size = attributes.extract_if(.., |attribute| attribute.path().is_ident("size")).next();
        let value = if let Some(size) = size {
            attributes::size(&size)?
        } else if input.peek(Paren) {
            let inner;
            parenthesized!(inner in input);
            Value::Built(attributes::options(&inner)?)
        } else if input.parse::<Option<Token![=]>>()?.is_some() {
            Value::Given(input.parse()?)
        } else {
            Value::Built(Vec::new())
        };
        Ok(Entry::Field(Box::new(Field { attributes, visibility: self.visibility.clone(), name, ty, value })))
    }
}

fn concat_axis(input: ParseStream) -> Result<Option<usize>> {
    let inner;
    parenthesized!(inner in input);
    match inner.parse::<Option<keyword::Last>>()? {
        Some(_) => Ok(None),
        None => inner.parse::<LitInt>()?.base10_parse().map(Some),
    }
}
