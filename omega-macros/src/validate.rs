//! The rules that need no knowledge of types. Shapes are checked later, by the generated constants.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::{Error, FnArg, Ident, ImplItem, ItemImpl, Result, ReturnType, Type, parse_quote};

use crate::ast::{Branches, Entry, Field, Forward, Join, Model, Value};
use crate::axes::MAX_RANK;
use crate::tokens::{Parameters, holes, mentions};

/// Each `_` of a generic network may be any of its constants, and each combination costs an impl.
const MOST_HOLES: usize = 3;

pub fn model(model: &Model) -> Result<()> {
    let option_names: Vec<_> = model.settings.options.iter().map(|option| &option.name).collect();
    no_repeats(&option_names, "is declared twice")?;
    let parameters = Parameters::of(&model.header.generics);
    let all_parameters = [&parameters.sizes[..], &parameters.others[..]].concat();
    if let Some(option) = model.settings.options.iter().find(|option| mentions(&option.ty, &all_parameters)) {
        return Err(Error::new_spanned(
            &option.ty,
            "an option's type cannot be generic; use `#[config(..)]`",
        ));
    }
    if model.settings.chain.is_some() && !model.entries.iter().any(has_layer) {
        return Err(Error::new(model.header.name.span(), "a network needs at least one layer"));
    }
    Checker { parameters, is_chain: model.settings.chain.is_some() }.fields_of_one_struct(&model.entries)
}

fn has_layer(entry: &Entry) -> bool {
    match entry {
        Entry::Field(field) => !matches!(field.value, Value::Plain(_)),
        Entry::Sequence(entries)
        | Entry::Recompute(_, entries)
        | Entry::Branches(Branches { branches: entries, .. }) => entries.iter().any(has_layer),
        Entry::Part(part) => part.entries.iter().any(has_layer),
    }
}

fn no_repeats(names: &[&Ident], complaint: &str) -> Result<()> {
    for (index, name) in names.iter().enumerate() {
        if names[..index].iter().any(|earlier| earlier.unraw() == name.unraw()) {
            return Err(Error::new(name.span(), format!("`{name}` {complaint}")));
        }
    }
    Ok(())
}

struct Checker<'a> {
    parameters: Parameters<'a>,
    is_chain: bool,
}

impl Checker<'_> {
    fn fields_of_one_struct(&self, entries: &[Entry]) -> Result<()> {
        let mut names = Vec::new();
        entries.iter().try_for_each(|entry| self.entry(entry, &mut names))?;
        no_repeats(&names, "names two layers")
    }

    fn entry<'e>(&self, entry: &'e Entry, names: &mut Vec<&'e Ident>) -> Result<()> {
        match entry {
            Entry::Field(field) => {
                names.extend(&field.name);
                self.field(field)
            }
            Entry::Recompute(span, _) if !has_layer(entry) => {
                Err(Error::new(*span, "this block needs at least one layer"))
            }
            Entry::Sequence(entries) | Entry::Recompute(_, entries) => {
                entries.iter().try_for_each(|entry| self.entry(entry, names))
            }
            Entry::Branches(Branches { span, join, branches }) => {
                let complaint = match join {
                    Join::Residual if !has_layer(&branches[0]) => "a `residual` needs at least one layer",
                    Join::Skip if !has_layer(&branches[1]) => "a `skip` needs at least one layer",
                    Join::Concat(Some(MAX_RANK..)) => "a typed shape has axes 0 to 5",
                    _ if branches.len() < 2 => {
                        "`add` and `concat` need at least two branches; `{}` is the input itself"
                    }
                    _ => return branches.iter().try_for_each(|entry| self.entry(entry, names)),
                };
                Err(Error::new(*span, complaint))
            }
            Entry::Part(part) => {
                names.extend(&part.name);
                if !has_layer(entry) {
                    return Err(Error::new(part.span, "this block needs at least one layer"));
                }
                self.fields_of_one_struct(&part.entries)
            }
        }
    }

    fn field(&self, field: &Field) -> Result<()> {
        if let Some(condition) = field.attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            let rule = "a model's field cannot have `#[cfg]`; use an `Option` with `#[init(if = cfg!(..))]`";
            return Err(Error::new_spanned(condition, rule));
        }
        if let Value::Built(options) = &field.value {
            no_repeats(&options.iter().map(|(name, _)| name).collect::<Vec<_>>(), "is given twice")?;
        }
        let complaint = match holes(&field.ty).len() {
            0 => return Ok(()),
            _ if !self.is_chain || matches!(field.value, Value::Plain(_)) => {
                "`_` is inferred only between the layers of a `network!` or a `chain`"
            }
            _ if mentions(&field.ty, &self.parameters.others) => {
                "`_` cannot be inferred in a layer that mentions a type parameter; write the size out"
            }
            count if count > MOST_HOLES => "a layer can have at most three `_`",
            _ => return Ok(()),
        };
        Err(Error::new_spanned(&field.ty, complaint))
    }
}

/// Checks an `impl` under `#[model]`, and takes its `forward` out.
pub fn forward(arguments: TokenStream, block: &ItemImpl) -> Result<Forward> {
    let is_overload = arguments.to_string() == "overload";
    if !arguments.is_empty() && !is_overload {
        return Err(Error::new_spanned(
            arguments,
            "on an `impl`, `#[model]` takes only `overload`; the rest go on the struct",
        ));
    }
    if let Some((name, _)) = &block.trait_ {
        return Err(Error::new_spanned(name, "`#[model]` goes on a plain `impl`, which names no trait"));
    }
    let mut rest = block.clone();
    let is_forward =
        |item: &mut ImplItem| matches!(item, ImplItem::Fn(function) if function.sig.ident == "forward");
    let Some(ImplItem::Fn(function)) = rest.items.extract_if(.., is_forward).next() else {
        return Err(Error::new_spanned(&block.self_ty, "expected a `fn forward` in this `impl`"));
    };
    let arguments: Vec<_> = function.sig.inputs.iter().collect();
    let input = match arguments[..] {
        [FnArg::Receiver(this), FnArg::Typed(input), FnArg::Typed(context)]
            if matches!(this.kind, syn::ReceiverKind::Reference(_, _, None))
                && matches!(*context.ty, Type::Reference(_)) =>
        {
            (*input.ty).clone()
        }
        _ => {
            let rule = "expected `fn forward(&self, x: Input, cx: &Ctx) -> Output`; pass several inputs as one tuple";
            return Err(Error::new(function.sig.paren_token.span.join(), rule));
        }
    };
    let output = match &function.sig.output {
        ReturnType::Type(_, output) => (**output).clone(),
        ReturnType::Default => parse_quote!(()),
    };
    if let Some(hidden) = [&input, &output].into_iter().find(|ty| matches!(ty, Type::ImplTrait(_))) {
        return Err(Error::new_spanned(hidden, "`forward` must name its input and output types"));
    }
    Ok(Forward { rest, function, input, output, is_overload })
}
