//! The impls that run a network: `UntypedLayer` for the layers around it, and `Layer` for callers.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Generics, parse_quote};

use super::check::Verdict;
use super::module::module_generics;
use super::plan::{Node, Plan, Slot, Struct};
use super::{local, private};
use crate::ast::{Join, Model};
use crate::tokens::{Parameters, mentions, with_receiver};

pub fn implementation(model: &Model, plan: &Plan, planned: &Struct) -> Option<TokenStream> {
    let network =
        Network { model, planned, generics: module_generics(model, plan), verdict: plan.verdict.as_ref()? };
    Some(match &planned.signature {
        Some((input, output)) => network.with_signature(input, output),
        None => network.without_signature(),
    })
}

struct Network<'a> {
    model: &'a Model,
    planned: &'a Struct<'a>,
    generics: Generics,
    verdict: &'a Verdict,
}

impl Network<'_> {
    fn this(&self) -> TokenStream {
        let (name, (_, arguments, _)) = (&self.planned.name, self.model.header.generics.split_for_impl());
        quote!(#name #arguments)
    }

    /// The layers as the list that omega's interpreter runs. `runner` wraps the slot at an index.
    fn nodes(order: &[Node], runner: &dyn Fn(usize) -> TokenStream) -> TokenStream {
        let private = private();
        let nodes = order.iter().map(|node| match node {
            Node::Layer(index) => {
                let runner = runner(*index);
                quote!(#private::Node::Layer(&#runner))
            }
            Node::Branches(join, branches) => {
                let branches = branches.iter().map(|branch| Self::nodes(branch, runner));
                quote!(#private::Node::Branches(#join, &[#(#branches),*]))
            }
            Node::Recompute(inner) => {
                let [copy, x, cx, epilogue] = ["copy", "x", "cx", "epilogue"].map(local);
                let inner = with_receiver(Self::nodes(inner, runner), &copy);
                let layers =
                    quote!(|#copy, #x, #cx, #epilogue| #private::run_chain(#inner, #x, #cx, #epilogue));
                quote!(#private::Node::Layer(&#private::recomputed::<Self>(self, #layers)))
            }
        });
        quote!(&[#(#nodes),*])
    }

    /// What the layers do to a shape, for the check of a network that holds this one.
    fn rule(&self, order: &[Node]) -> TokenStream {
        let private = private();
        let links = order.iter().map(|node| match node {
            Node::Layer(index) => {
                let Slot { label, ty, .. } = &self.planned.slots[*index];
                quote!((#label, &#private::facts!(#ty).rule))
            }
            Node::Branches(join, branches) => {
                let branches = branches.iter().map(|branch| self.rule(branch));
                quote!(("", &#private::ShapeRule::Branches(#join, &[#(#branches),*])))
            }
            Node::Recompute(inner) => {
                let inner = self.rule(inner);
                quote!(("", &#inner))
            }
        });
        quote!(#private::ShapeRule::Chain(&[#(#links),*]))
    }

    fn stage(
        &self,
        generics: &Generics,
        rule: &TokenStream,
        runner: &dyn Fn(usize) -> TokenStream,
    ) -> TokenStream {
        let ((generics, _, bounds), private, this) = (generics.split_for_impl(), private(), self.this());
        let ([x, cx, epilogue], nodes) =
            (["x", "cx", "epilogue"].map(local), Self::nodes(&self.planned.order, runner));
        quote! {
            #[automatically_derived]
            impl #generics #private::UntypedLayer for #this #bounds {
                const RULE: #private::ShapeRule = #rule;

                fn run(&self, #x: ::omega::DynTensor, #cx: &::omega::Ctx) -> ::omega::DynTensor {
                    #private::UntypedLayer::run_fused(self, #x, #cx, #private::Epilogue::NONE)
                }

                fn run_fused(&self, #x: ::omega::DynTensor, #cx: &::omega::Ctx, #epilogue: #private::Epilogue<'_>) -> ::omega::DynTensor {
                    #private::run_chain(#nodes, #x, #cx, #epilogue)
                }
            }
        }
    }

    fn untyped_runner(&self, index: usize) -> TokenStream {
        let (private, ident) = (private(), &self.planned.slots[index].ident);
        quote!(#private::untyped(&self.#ident))
    }

    /// Takes one input. Each layer is run in the way that the check chose for it.
    fn with_signature(&self, input: &TokenStream, output: &TokenStream) -> TokenStream {
        let (private, this, failed) = (private(), self.this(), &self.verdict.failed);
        let (mut generics, others) =
            (self.generics.clone(), Parameters::of(&self.model.header.generics).others);
        for Slot { ty, .. } in self.planned.slots.iter().filter(|slot| mentions(&slot.ty, &others)) {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #private::UntypedLayer));
        }
        let patterns =
            quote!(<#input as #private::SingleTensor>::PATTERN, <#output as #private::SingleTensor>::PATTERN);
        let rule = if self.model.header.generics.params.is_empty() {
            quote!(#private::ShapeRule::signature(#patterns))
        } else {
            let (body, name) = (self.rule(&self.planned.order), self.model.header.name.to_string());
            let signed = match self.planned.is_part {
                true => body,
                false => quote!(#private::ShapeRule::Signed(#name, &[#patterns], &#body)),
            };
            quote!(#private::ShapeRule::Checked(#failed, &#signed))
        };
        let stage = self.stage(&generics, &rule, &|index| match &self.planned.slots[index] {
            Slot { step: Some((input, mode)), ident, span, .. } => {
                // rustc blames the call for an unmet bound, so that must lie on the layer's line.
                let layer = quote!(&self.#ident);
                quote_spanned!(*span=> ::omega::__private::step::<_, #input, #mode>(#layer))
            }
            _ => self.untyped_runner(index),
        });
        let mut output = output.clone();
        if self.planned.is_part {
            // A rebuilt type may mention private types, which a bound may hold but an associated type may not.
            generics.params.push(parse_quote!(__Out: #private::SingleTensor));
            generics
                .make_where_clause()
                .predicates
                .push(parse_quote!(#output: #private::Unless<(), Same = __Out>));
            output = quote!(__Out);
        }
        let (generics, _, bounds) = generics.split_for_impl();
        quote! {
            #stage

            #[automatically_derived]
            impl #generics ::omega::Layer<#input> for #this #bounds {
                type Out = #output;
                #private::forward_untyped!(#input);
            }
        }
    }

    /// Takes whatever its layers take. Callers need the output's type, so `Layer` has a bound for each layer.
    fn without_signature(&self) -> TokenStream {
        let (private, this, slots) = (private(), self.this(), &self.planned.slots);
        let Verdict { gate, failed } = self.verdict;
        let mode = quote!({ #private::typed_unless(#failed) });
        let mut chain =
            TypedChain { generics: self.generics.clone(), slots, mode: &mode, inputs: Vec::new() };
        let input = chain.fresh();

        let last = chain.follow(&self.planned.order, input.clone());
        let output = quote!(<#last as #private::Unless<#gate>>::Same);
        let mut untyped = self.generics.clone();
        for (index, _) in &chain.inputs {
            let ty = &slots[*index].ty;
            // The binder lets a bound be false for a type that is not generic.
            untyped
                .make_where_clause()
                .predicates
                .push(parse_quote!(for<'__any> #ty: #private::UntypedLayer));
        }
        let body = self.rule(&self.planned.order);
        let rule = quote!(#private::ShapeRule::Checked(#failed, &#body));
        let stage = self.stage(&untyped, &rule, &|index| self.untyped_runner(index));

        let nodes = Self::nodes(&self.planned.order, &|index| {
            let Slot { ident, ty, .. } = &slots[index];
            let input = chain.inputs.iter().find(|(slot, _)| *slot == index).map(|(_, input)| input);
            quote!(#private::step::<#ty, #input, #mode>(&self.#ident))
        });

        let ((generics, _, bounds), (own, _, own_bounds)) =
            (chain.generics.split_for_impl(), self.generics.split_for_impl());
        let [x, cx, epilogue] = ["x", "cx", "epilogue"].map(local);
        quote! {
            #stage

            #[automatically_derived]
            impl #own #private::Expects for #this #own_bounds {
                const RULE: #private::ShapeRule = #rule;
            }

            #[automatically_derived]
            impl #generics ::omega::Layer<#input> for #this #bounds {
                type Out = #output;

                #[track_caller]
                fn forward(&self, #x: #input, #cx: &::omega::Ctx) -> #output {
                    #private::forward_erased(self, #x, #cx)
                }

                fn run_erased(
                    &self,
                    #x: ::omega::DynTensor,
                    #cx: &::omega::Ctx,
                    #epilogue: #private::Epilogue<'_>,
                    _: #private::Casts<#input, Self::Out>,
                ) -> ::omega::DynTensor {
                    #private::run_chain(#nodes, #x, #cx, #epilogue)
                }
            }
        }
    }
}

/// Gives each tensor between two layers a type parameter, and each layer a bound that links two of them.
struct TypedChain<'a> {
    generics: Generics,
    slots: &'a [Slot<'a>],
    /// Shuts every bound once a mistake is reported.
    mode: &'a TokenStream,
    /// Each layer's slot and its input.
    inputs: Vec<(usize, TokenStream)>,
}

impl TypedChain<'_> {
    fn fresh(&mut self) -> TokenStream {
        let (name, private) = (format_ident!("__X{}", self.generics.params.len()), private());
        self.generics.params.push(parse_quote!(#name: #private::SingleTensor));
        quote!(#name)
    }

    fn link(&mut self, bound: impl FnOnce(&TokenStream) -> syn::WherePredicate) -> TokenStream {
        let output = self.fresh();
        self.generics.make_where_clause().predicates.push(bound(&output));
        output
    }

    /// Gives the branch a parameter of its own for its input. If two branches began with the same layer type
    /// on the same parameter, rustc could not tell their bounds apart.
    fn follow_branch(&mut self, order: &[Node], input: &TokenStream) -> TokenStream {
        let (private, unique) = (private(), self.generics.params.len());
        let own =
            self.link(|same| parse_quote!(#input: #private::Unless<#private::Pick<#unique>, Same = #same>));
        self.follow(order, own)
    }

    fn follow(&mut self, order: &[Node], mut current: TokenStream) -> TokenStream {
        let (private, mode) = (private(), self.mode);
        for node in order {
            current = match node {
                Node::Layer(index) => {
                    let ty = &self.slots[*index].ty;
                    self.inputs.push((*index, current.clone()));
                    self.link(|output| parse_quote!(#ty: #private::RunAs<#current, #mode, Out = #output>))
                }
                Node::Branches(join, branches) => {
                    let how = match join {
                        Join::Residual | Join::Add => quote!(#private::Added),
                        Join::Concat(Some(axis)) => quote!(::omega::At<#axis>),
                        Join::Skip => quote!(::omega::At<1>),
                        Join::Concat(None) => quote!(::omega::Last),
                    };
                    let ends: Vec<_> =
                        branches.iter().map(|branch| self.follow_branch(branch, &current)).collect();
                    let join = |left: TokenStream, right: TokenStream| {
                        self.link(
                            |output| parse_quote!(#left: #private::Joins<#right, #how, #mode, Out = #output>),
                        )
                    };
                    ends.into_iter().reduce(join).unwrap_or(current)
                }
                Node::Recompute(inner) => self.follow(inner, current),
            };
        }
        current
    }
}
