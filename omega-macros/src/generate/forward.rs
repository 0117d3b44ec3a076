//! `#[model]` on an `impl`: a hand-written `forward` becomes a `Layer`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    FnArg, GenericArgument, Generics, ImplItemFn, Index, Pat, PatIdent, PathArguments, Type, TypeParamBound,
    Visibility, WherePredicate, parse_quote,
};

use super::{local, private, quiet};
use crate::ast::Forward;
use crate::tokens::{mentions, spelled, ungrouped};

pub fn forward(Forward { rest, mut function, mut input, output, is_overload }: Forward) -> TokenStream {
    let own = std::mem::take(&mut function.sig.generics);
    function.vis = Visibility::Inherited;
    let mut all = rest.generics.clone();
    all.params.extend(own.params.iter().cloned());
    all.make_where_clause()
        .predicates
        .extend(own.where_clause.iter().flat_map(|clause| clause.predicates.iter().cloned()));
    if let Type::Reference(reference) = &mut input
        && reference.lifetime.is_none()
    {
        reference.lifetime = Some(parse_quote!('__input));
        all.params.insert(0, parse_quote!('__input));
        if let Some(FnArg::Typed(argument)) = function.sig.inputs.get_mut(1) {
            *argument.ty = input.clone();
        }
    }

    if let Some(FnArg::Typed(argument)) = function.sig.inputs.get_mut(2) {
        let (private, cx, cut) = (private(), local("cx"), local("_cut"));
        if matches!(*argument.pat, Pat::Wild(_)) {
            *argument.pat = parse_quote!(#cx);
        }
        if let Pat::Ident(PatIdent { ident, .. }) = &*argument.pat {
            function.block.stmts.insert(0, parse_quote!(let #cut = #private::cut(#ident);));
        }
    }

    announce(&mut function, &input, &output);

    let (layer, quiet) = (&rest.self_ty, quiet());
    let may_be_tensor = |ty: &Type| matches!(ungrouped(ty), Type::Path(_) | Type::Macro(_));
    let for_networks =
        match (!is_overload && may_be_tensor(&input) && may_be_tensor(&output), own.params.is_empty()) {
            (true, true) => Some(stage(&all, layer, &input, &output)),
            (true, false) => Some(expects(&rest.generics, &own, layer, &input, &output)),
            (false, _) => None,
        };
    let (generics, _, bounds) = all.split_for_impl();
    let rest = (!rest.items.is_empty()).then_some(&rest);
    quote! {
        #rest

        #[allow(clippy::type_complexity)]
        impl #generics ::omega::Layer<#input> for #layer #bounds {
            type Out = #output;
            #function
        }

        #quiet
        const _: () = { #for_networks };
    }
}

/// Under a watcher, `forward` announces its call and then calls itself, which is not announced again.
///
/// So the user's body is not wrapped, and its `return`s, its errors and `#[track_caller]` stay as they are.
fn announce(function: &mut ImplItemFn, input: &Type, output: &Type) {
    let mut arguments = function.sig.inputs.iter_mut();
    let (Some(FnArg::Receiver(receiver)), Some(FnArg::Typed(first)), Some(FnArg::Typed(second))) =
        (arguments.next(), arguments.next(), arguments.next())
    else {
        return;
    };
    let Pat::Ident(PatIdent { ident: cx, .. }) = &*second.pat else { return };
    let [x, y, span] = ["x", "y", "span"].map(local);
    let given = match &*first.pat {
        Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) => ident.clone(),
        _ => {
            let pattern = std::mem::replace(&mut *first.pat, parse_quote!(#x));
            function.block.stmts.insert(0, parse_quote!(let #pattern = #x;));
            x.clone()
        }
    };
    let (private, this) = (private(), receiver.self_token);
    let takes = shown(quote!(#x), input, &quote!(&#span, #private::Span::input));
    let gives = shown(quote!(#y), output, &quote!(&#span, #private::Span::output));
    let announcement = parse_quote! {
        #[allow(unused, clippy::all, clippy::pedantic)]
        if let ::core::option::Option::Some(#span) = #private::Span::of_layer(#this) {
            use #private::Opaque as _;
            let mut #x = #given;
            #takes
            let mut #y = <Self as ::omega::Layer<#input>>::forward(#this, #x, #cx);
            #gives
            return #y;
        };
    };
    function.block.stmts.insert(0, announcement);
}

/// Shows the tensors in `place`. A tuple is taken apart, since only some of its parts may be tensors.
fn shown(place: TokenStream, ty: &Type, arguments: &TokenStream) -> TokenStream {
    let Type::Tuple(tuple) = ungrouped(ty) else {
        let private = private();
        return match ungrouped(ty) {
            Type::Reference(_) => quote!(#private::Borrowed(&*#place).show(#arguments);),
            _ => quote!(#private::Port(&mut #place).show(#arguments);),
        };
    };
    let parts = tuple.elems.iter().zip((0..).map(Index::from));
    parts.map(|(ty, index)| shown(quote!(#place.#index), ty, arguments)).collect()
}

/// A layer with one input type can be run untyped, and its signature is its rule.
fn stage(generics: &Generics, layer: &Type, input: &Type, output: &Type) -> TokenStream {
    let (private, mut generics, [x, cx]) = (private(), generics.clone(), ["x", "cx"].map(local));
    for ty in [input, output] {
        // The binder lets a bound be false, as it is for a struct of tensors.
        generics.make_where_clause().predicates.push(parse_quote!(for<'__any> #ty: #private::SingleTensor));
    }
    let (generics, _, bounds) = generics.split_for_impl();
    let [from, to] = [input, output].map(|ty| quote!(<#ty as #private::SingleTensor>));
    quote! {
        impl #generics #private::UntypedLayer for #layer #bounds {
            const RULE: #private::ShapeRule = #private::ShapeRule::signature(#from::PATTERN, #to::PATTERN);

            fn run(&self, #x: ::omega::DynTensor, #cx: &::omega::Ctx) -> ::omega::DynTensor {
                #to::erase(<Self as ::omega::Layer<#input>>::forward(self, #from::restore(#x), #cx))
            }
        }
    }
}

/// What the signature of a generic `forward` tells: `network!` infers `_` and words errors from it.
fn expects(outer: &Generics, own: &Generics, layer: &Type, input: &Type, output: &Type) -> TokenStream {
    let (private, (generics, _, bounds)) = (private(), outer.split_for_impl());
    let taken = pattern_taken(own, input).unwrap_or(quote!(#private::ShapePattern::UNKNOWN));
    let rule = if spelled(input) == spelled(output) {
        quote!(#private::ShapeRule::keeps(#taken))
    } else {
        quote!(#private::ShapeRule::signature(#taken, #private::ShapePattern::UNKNOWN))
    };
    quote!(impl #generics #private::Expects for #layer #bounds { const RULE: #private::ShapeRule = #rule; })
}

fn pattern_taken(own: &Generics, input: &Type) -> Option<TokenStream> {
    let private = private();
    if own.type_params().count() < own.params.len() {
        return None;
    }
    let names: Vec<_> = own.type_params().map(|parameter| &parameter.ident).collect();
    let mut bounds: Vec<_> = own.type_params().flat_map(|parameter| &parameter.bounds).collect();
    for predicate in own.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let WherePredicate::Type(predicate) = predicate {
            bounds.extend(&predicate.bounds);
        }
    }
    let is_axis = |parameter: &syn::TypeParam| {
        parameter
            .bounds
            .iter()
            .filter_map(trait_named)
            .any(|(name, _)| ["Dim", "Extent", "Named", "Slide", "Spread"].contains(&name.as_str()))
    };
    Some(if own.type_params().all(is_axis) {
        quote!({
            use #private::Fallback as _;
            #(type #names = #private::AnyAxis;)*
            #private::Probe::<#input>::PATTERN
        })
    } else {
        let width = bounds.into_iter().filter_map(trait_named).find_map(last_axis)?;
        if names.len() > 1 || mentions(&width, &names) {
            return None;
        }
        quote!(#private::ShapePattern::ending(&[<#width as ::omega::shape::Extent>::EXPR]).of_any_element())
    })
}

fn trait_named(bound: &TypeParamBound) -> Option<(String, &PathArguments)> {
    let TypeParamBound::Trait(bound) = bound else { return None };
    bound.path.segments.last().map(|last| (last.ident.to_string(), &last.arguments))
}

/// The `W` of `HasFeatures<W>` or of `HasLast<Last = W>`.
fn last_axis((name, arguments): (String, &PathArguments)) -> Option<TokenStream> {
    let PathArguments::AngleBracketed(arguments) = arguments else { return None };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(width) if name == "HasFeatures" => Some(width.to_token_stream()),
        GenericArgument::AssocType(last) if name == "HasLast" && last.ident == "Last" => {
            Some(last.ty.to_token_stream())
        }
        _ => None,
    })
}
