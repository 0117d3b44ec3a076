//! Expressions in which an axis stands for its size: the count of a `repeat`, and a `require`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Path, parse_quote};

use super::{local, private};
use crate::ast::Model;
use crate::tokens::{Parameters, mentions};

/// An expression over a model's constants, options and axes.
pub struct SizeExpr<'a> {
    model: &'a Model,
    written: &'a Expr,
    /// With a variable in place of each axis.
    value: Expr,
    axes: Vec<(Ident, Path)>,
}

impl<'a> SizeExpr<'a> {
    pub fn new(model: &'a Model, written: &'a Expr) -> Self {
        let (mut value, mut axes) = (written.clone(), Vec::new());
        replace_axes(model, &mut value, &mut axes);
        Self { model, written, value, axes }
    }

    /// Whether the compiler can always evaluate it.
    pub fn is_constant(&self) -> bool {
        self.axes.is_empty() && self.options().is_empty()
    }

    /// Its value while the model is built.
    pub fn evaluated(&self) -> TokenStream {
        let (lets, value) = (self.lets(), &self.value);
        if self.axes.is_empty() { value.to_token_stream() } else { quote!({ #lets #value }) }
    }

    /// The constant text for a condition that does not hold. Named axes and stand-ins are not put to the test.
    pub fn compile_time_problem(&self) -> TokenStream {
        let (private, condition, constants) = (private(), &self.value, self.constants());
        if !self.options().is_empty() {
            return quote!(#private::Text::EMPTY);
        }
        let (variables, axes): (Vec<_>, Vec<_>) = self.axes.iter().cloned().unzip();
        let (complaint, (labels, values)) = (self.complaint(), self.operands());
        quote! {
            match (#(<#axes as ::omega::shape::Extent>::EXPR.fixed(),)*) {
                (#(::core::option::Option::Some(#variables),)*)
                    if #(#private::DimExpr::is_real(#constants) &&)* !(#condition) =>
                {
                    #private::Text::new(#complaint) #(.str(#labels).number(#values))*
                }
                _ => #private::Text::EMPTY,
            }
        }
    }

    /// A statement that fails the build if a condition on axes or options does not hold.
    pub fn run_time_check(&self) -> Option<TokenStream> {
        let (private, lets, condition) = (private(), self.lets(), &self.value);
        let (complaint, (labels, values)) = (self.complaint(), self.operands());
        (!self.is_constant()).then(|| {
            quote!({
                #lets
                if !(#condition) {
                    #private::unmet(#complaint, &[#((#labels, &#values)),*]);
                }
            })
        })
    }

    fn lets(&self) -> TokenStream {
        let size = |(variable, axis): &(Ident, Path)| {
            let size = size_of(axis);
            quote!(let #variable = #size;)
        };
        self.axes.iter().map(size).collect()
    }

    fn constants(&self) -> Vec<&'a Ident> {
        let sizes = Parameters::of(&self.model.header.generics).sizes;
        sizes.into_iter().filter(|size| mentions(self.written, &[size])).collect()
    }

    fn options(&self) -> Vec<&'a Ident> {
        let names = self.model.settings.options.iter().map(|option| &option.name);
        names.filter(|name| mentions(self.written, &[name])).collect()
    }

    fn complaint(&self) -> String {
        format!("`{}` requires `{}`", self.model.header.name, text(self.written))
    }

    /// What a message shows of each operand: the words before its value, and the variable that holds that.
    fn operands(&self) -> (Vec<String>, Vec<&Ident>) {
        let plain = self.constants().into_iter().chain(self.options()).map(|name| (text(name), name));
        let all = plain.chain(self.axes.iter().map(|(variable, axis)| (text(axis), variable)));
        let opening = |n| if n == 0 { ", but has" } else { "," };
        all.enumerate().map(|(n, (name, value))| (format!("{} {name} = ", opening(n)), value)).unzip()
    }
}

/// The size that the model's `Init` gives an axis.
pub fn size_of(axis: &impl ToTokens) -> TokenStream {
    let init = local("init");
    quote_spanned!(axis.span()=> ::omega::Init::size_of::<#axis>(#init))
}

fn text(tokens: impl ToTokens) -> String {
    tokens.to_token_stream().to_string().replace(" :: ", "::")
}

/// Only operands count as axes. In a call, such a name may well be a value.
fn replace_axes(model: &Model, expr: &mut Expr, axes: &mut Vec<(Ident, Path)>) {
    match expr {
        Expr::Group(inner) => replace_axes(model, &mut inner.expr, axes),
        Expr::Paren(inner) => replace_axes(model, &mut inner.expr, axes),
        Expr::Unary(inner) => replace_axes(model, &mut inner.expr, axes),
        Expr::Binary(both) => {
            replace_axes(model, &mut both.left, axes);
            replace_axes(model, &mut both.right, axes);
        }
        Expr::Path(name) if name.qself.is_none() && is_axis(model, &name.path) => {
            let at = axes.iter().position(|(_, axis)| text(axis) == text(&name.path)).unwrap_or(axes.len());
            let variable = Ident::new(&format!("size{at}"), Span::mixed_site());
            if at == axes.len() {
                axes.push((variable.clone(), name.path.clone()));
            }
            *expr = parse_quote!(#variable);
        }
        _ => {}
    }
}

/// `Depth`, `sizes::Depth`, `S::Depth` or a type parameter, but neither `DEPTH`, `depth` nor `Kind::Deep`.
fn is_axis(model: &Model, path: &Path) -> bool {
    let is_parameter = |name: &Ident| model.header.generics.type_params().any(|own| own.ident == *name);
    let is_type = |name: &Ident| {
        let name = name.to_string();
        name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase) && name != "None"
    };
    match path.segments.iter().map(|segment| &segment.ident).collect::<Vec<_>>()[..] {
        [name] => is_type(name) || is_parameter(name),
        [.., owner, name] => is_type(name) && (is_parameter(owner) || !is_type(owner)),
        [] => false,
    }
}
