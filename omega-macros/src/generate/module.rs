//! A model's struct, its options, and its `Module` and `Clone` impls.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, GenericArgument, Generics, Ident, PathArguments, PathSegment, Type, TypePath, parse_quote};

use super::check::report;
use super::plan::{Plan, Slot, Struct};
use super::sizes::{SizeExpr, size_of};
use super::{local, private, quiet};
use crate::ast::{DeclaredOption, Model, Plain, Value};
use crate::tokens::{mentions, ungrouped};

/// Whether a struct needs a field that uses the model's type parameters. A part's layers may not use them all, and
/// an axis may occur only in the signature, a `repeat` or a `#[size]`.
fn needs_marker(model: &Model, planned: &Struct) -> bool {
    let is_used = |name: &Ident| planned.slots.iter().any(|slot| mentions(&slot.ty, &[name]));
    let mut names = model.header.generics.type_params().map(|parameter| &parameter.ident);
    names.any(|name| planned.is_part || !model.is_unit && !is_used(name))
}

pub fn definition(model: &Model, planned: &Struct) -> TokenStream {
    let (visibility, generics, name) = (&model.header.visibility, &model.header.generics, &planned.name);
    let bounds = &generics.where_clause;
    let attributes =
        model.attributes.iter().filter(|attribute| !planned.is_part || attribute.path().is_ident("derive"));
    let hidden = planned.is_part.then(|| {
        let quiet = quiet();
        quote!(#quiet #[doc(hidden)])
    });
    // The user did not write these fields' visibility, nor always their types.
    let allow = quote!(#[allow(missing_docs, private_interfaces, clippy::type_complexity)]);
    let fields = planned.slots.iter().map(|Slot { attributes, visibility, ident, ty, .. }| {
        quote!(#(#attributes)* #allow #visibility #ident: #ty,)
    });
    let types = generics.type_params().map(|parameter| &parameter.ident);
    let marker = needs_marker(model, planned)
        .then(|| quote!(__marker: ::core::marker::PhantomData<fn() -> (#(#types,)*)>));
    let body = if model.is_unit { quote!(;) } else { quote!({ #(#fields)* #marker }) };
    quote!(#hidden #(#attributes)* #visibility struct #name #generics #bounds #body)
}

fn options_type(model: &Model) -> TokenStream {
    match model.settings.options[..] {
        [] => quote!(::omega::module::NoOptions),
        _ => format_ident!("{}Options", model.header.name, span = Span::call_site()).into_token_stream(),
    }
}

/// The struct that holds a model's options, with a method that sets each.
pub fn options(model: &Model) -> Option<TokenStream> {
    let (options, name) = (&model.settings.options, options_type(model));
    let names: Vec<_> = options.iter().map(|option| &option.name).collect();
    let types: Vec<_> = options.iter().map(|option| &option.ty).collect();
    (!options.is_empty()).then(|| {
        quote! {
            #[derive(Clone)]
            pub struct #name { #(#names: #types,)* }

            impl #name {
                #(pub fn #names(self, #names: #types) -> Self { Self { #names, ..self } })*
            }
        }
    })
}

/// A line of documentation for each option, since rustdoc cannot show the struct that holds them.
fn options_docs(model: &Model) -> Vec<String> {
    let describe = |DeclaredOption { name, ty, default }: &DeclaredOption| {
        let default = default.iter();
        let option = quote!(#name = #(#default)*).to_string().replace(" :: ", "::");
        format!(
            "- Option of `{}`: `{}`, of type `{}`",
            model.header.name,
            option.trim_end_matches([' ', '=']),
            ty.to_token_stream()
        )
    };
    model.settings.options.iter().map(describe).collect()
}

/// Whether `ty` is the type parameter `name`, or containers of modules around it.
fn holds(ty: &Type, name: &Ident) -> bool {
    match ungrouped(ty) {
        Type::Array(array) => holds(&array.elem, name),
        Type::Tuple(tuple) => tuple.elems.iter().any(|item| holds(item, name)),
        Type::Path(TypePath { qself: None, path, .. }) => match path.segments.last() {
            Some(PathSegment { ident, arguments: PathArguments::AngleBracketed(inner) }) => {
                ["Vec", "Option", "Box"].iter().any(|container| ident == container)
                    && matches!(inner.args.first(), Some(GenericArgument::Type(item)) if holds(item, name))
            }
            _ => path.is_ident(name),
        },
        _ => false,
    }
}

/// The model's generics, with `Module` asked of each type parameter that is a field or that a container holds.
pub fn module_generics(model: &Model, plan: &Plan) -> Generics {
    let mut generics = model.header.generics.clone();
    let slots = || plan.structs.iter().flat_map(|planned| &planned.slots).filter(|slot| slot.is_module());
    for name in model.header.generics.type_params().map(|parameter| &parameter.ident) {
        let is_field = |slot: &Slot| syn::parse2(slot.ty.clone()).is_ok_and(|ty| holds(&ty, name));
        if slots().any(is_field) {
            generics.make_where_clause().predicates.push(parse_quote!(#name: ::omega::Module));
        }
        if plan.recomputes {
            generics.make_where_clause().predicates.push(parse_quote!(#name: 'static));
        }
    }
    generics
}

impl Slot<'_> {
    fn is_module(&self) -> bool {
        !matches!(self.value, Some(Value::Plain(_)))
    }

    /// A call of one of the field's `Module` methods. It spans just what the field's type spans, so that rustc
    /// reports a type that is no module only once.
    fn call(&self, method: &str, arguments: TokenStream) -> TokenStream {
        let (ty, mut spans) = (&self.ty, self.ty.clone().into_iter().map(|token| token.span()));
        let first = spans.next().unwrap_or(self.span);
        let last = spans.last().unwrap_or(first);
        let (start, method) = (quote_spanned!(first=> <), Ident::new(method, last));
        quote_spanned!(last=> #start #ty as ::omega::Module>::#method(#arguments))
    }

    fn first_value(&self, model: &Model) -> TokenStream {
        let (private, init, options) = (private(), local("init"), local("options"));
        let repeated = |span, count, options| {
            let count = SizeExpr::new(model, count).evaluated();
            quote_spanned!(span=> ::omega::__private::repeated(#count, #init, #options))
        };
        let given = match self.value {
            None => {
                let options = quote!(::core::clone::Clone::clone(&#options));
                return match self.count {
                    Some(count) => repeated(count.span(), count, options),
                    None => self.call("init_with", quote!(#init, #options)),
                };
            }
            Some(Value::Plain(Plain::Size(axis))) => return size_of(axis),
            Some(Value::Plain(Plain::Default)) => {
                return quote_spanned!(self.ty.span()=> ::core::default::Default::default());
            }
            Some(Value::Given(build @ Expr::Closure(_))) => return quote!(#private::with_init(#init, #build)),
            Some(Value::Given(value) | Value::Plain(Plain::Given(value))) => return value.to_token_stream(),
            Some(Value::Built(given)) => given,
        };
        let find = |wanted: &str| given.iter().find(|(name, _)| name == wanted);
        let setters = given
            .iter()
            .filter(|(name, _)| name != "if" && name != "repeat")
            .map(|(name, value)| quote!(.#name(#value)));
        let defaults = self.call("options", TokenStream::new());
        let options = quote!(#defaults #(#setters)*);
        let built = match find("repeat") {
            Some((name, count)) => repeated(name.span(), count, options),
            None => self.call("init_with", quote!(#init, #options)),
        };
        match find("if") {
            Some((name, condition)) => {
                quote_spanned!(name.span()=> ::omega::__private::built_if(#condition, || #built))
            }
            None => built,
        }
    }
}

/// The `PROBLEM` of a generic model, which the first model above it that is not generic reports; or else
/// the reports themselves.
fn problems(model: &Model, plan: &Plan, planned: &Struct) -> (TokenStream, TokenStream) {
    let private = private();
    let requires = model.settings.requires.iter().filter(|_| !planned.is_part);
    let mut problems: Vec<_> = requires
        .map(|condition| (condition.span(), SizeExpr::new(model, condition).compile_time_problem()))
        .collect();
    problems.extend(model.settings.problem.iter().map(|text| (text.span(), text.to_token_stream())));
    let is_generic = !model.header.generics.params.is_empty();
    if is_generic || plan.verdict.is_none() {
        problems.extend(planned.slots.iter().filter(|slot| slot.is_module()).map(|slot| {
            let (ty, label) = (&slot.ty, &slot.label);
            (slot.span, quote!(#private::facts!(#ty).problem_alone().inside(#label)))
        }));
    }
    if !is_generic {
        return (TokenStream::new(), problems.iter().map(|(span, text)| report(*span, text)).collect());
    }
    let texts = problems.iter().map(|(_, text)| text);
    let already_reported =
        plan.verdict.as_ref().map_or(quote!(false), |verdict| verdict.failed.to_token_stream());
    let constant = quote! {
        const PROBLEM: #private::Text =
            if #already_reported { #private::Text::EMPTY } else { #private::Text::EMPTY #(.or(#texts))* };
    };
    (constant, TokenStream::new())
}

pub fn implementation(model: &Model, plan: &Plan, planned: &Struct) -> TokenStream {
    let generics = module_generics(model, plan);
    let ((generics, arguments, bounds), name) = (generics.split_for_impl(), &planned.name);
    let [init, options, built, path, visitor, copies] =
        ["init", "options", "built", "path", "visitor", "copies"].map(local);
    let private = private();
    let (options_type, (problem, reports)) = (options_type(model), problems(model, plan, planned));

    let option_names = model.settings.options.iter().map(|option| &option.name);
    let defaults = model.settings.options.iter().map(|DeclaredOption { name, default, ty }| match default {
        Some(default) => quote!(#name: #default),
        None => quote_spanned!(ty.span()=> #name: ::core::default::Default::default()),
    });
    let options_docs = options_docs(model);
    let idents: Vec<_> = planned.slots.iter().map(|slot| &slot.ident).collect();
    let requires = model.settings.requires.iter().filter(|_| !planned.is_part);
    let checks = requires.filter_map(|condition| SizeExpr::new(model, condition).run_time_check());
    let values = planned.slots.iter().map(|slot| slot.first_value(model));
    let marker = needs_marker(model, planned).then(|| quote!(__marker: ::core::marker::PhantomData));
    let ties = model.settings.ties.iter().filter(|_| !planned.is_part);
    let ties = ties.map(|(copy, original, condition)| {
        let condition = condition.iter();
        quote!(#(if #condition)* {
            #[allow(unused_imports)]
            use #private::ShareOptional as _;
            #built.#copy = #built.#original.share();
        })
    });
    let visits = planned.slots.iter().filter(|slot| slot.is_module()).map(|slot| {
        let (ident, key) = (&slot.ident, &slot.key);
        slot.call("visit", quote!(&self.#ident, &#path.field(#key).holding(&self.#ident), #visitor))
    });
    let is_network = plan.verdict.is_some();
    let are_pure = planned.slots.iter().filter(|slot| slot.is_module()).map(|slot| {
        let ident = &slot.ident;
        slot.call("is_pure", quote!(&self.#ident))
    });
    let runs_as_declared =
        if is_network { quote!(true) } else { quote!(#private::is_built_in(::core::module_path!())) };
    let duplicates = planned.slots.iter().map(|slot| match &slot.ident {
        ident if slot.is_module() => slot.call("duplicate", quote!(&self.#ident, #copies)),
        ident => quote!(::core::clone::Clone::clone(&self.#ident)),
    });
    quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #generics ::omega::Module for #name #arguments #bounds {
            #(#[doc = #options_docs])*
            type Options = #options_type;
            const KNOWN_RULE: #private::ShapeRule = {
                use #private::Fallback as _;
                match #private::Probe::<Self>::RULE {
                    ::core::option::Option::Some(rule) => rule,
                    ::core::option::Option::None => #private::Probe::<Self>::EXPECTED,
                }
            };
            #problem

            fn options() -> Self::Options {
                #options_type { #(#defaults,)* }
            }

            #[track_caller]
            #[allow(unused_mut)]
            fn init_with(#init: &mut ::omega::Init, #options: Self::Options) -> Self {
                let #options_type { #(#option_names,)* } = ::core::clone::Clone::clone(&#options);
                #(#checks)*
                let mut #built = Self { #(#idents: #values,)* #marker };
                #(#ties)*
                #built
            }

            fn visit(&self, #path: &::omega::module::Path<'_>, #visitor: &mut ::omega::module::Visitor<'_>) {
                #path.holding(self);
                #(#visits;)*
            }

            #[inline]
            fn is_pure(&self) -> bool {
                #runs_as_declared #(&& #are_pure)*
            }

            fn duplicate(&self, #copies: &mut ::omega::module::Copies) -> Self {
                Self { #(#idents: #duplicates,)* #marker }
            }
        }

        #[automatically_derived]
        impl #generics ::core::clone::Clone for #name #arguments #bounds {
            fn clone(&self) -> Self {
                ::omega::Module::duplicate(self, &mut ::core::default::Default::default())
            }
        }

        #reports
    }
}
