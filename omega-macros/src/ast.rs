//! What `network!` and `#[model]` describe.

use proc_macro2::{Span, TokenStream};
use syn::{Attribute, Expr, Generics, Ident, ImplItemFn, ItemImpl, Type, Visibility};

use crate::axes::Axes;

/// The start of a struct's definition.
pub struct Header {
    pub visibility: Visibility,
    pub name: Ident,
    pub generics: Generics,
}

pub struct Model {
    pub attributes: Vec<Attribute>,
    pub header: Header,
    pub settings: Settings,
    pub signature: Option<Signature>,
    pub entries: Vec<Entry>,
    /// Written `struct Name;`.
    pub is_unit: bool,
}

/// The arguments of `#[model(..)]`.
#[derive(Default)]
pub struct Settings {
    /// Set if the fields run in order, as they always do in a `network!`.
    pub chain: Option<Span>,
    /// Whether `Debug` is derived.
    pub debug: bool,
    pub requires: Vec<Expr>,
    /// For omega's own layers: a constant `Text` that says what is wrong with the sizes.
    pub problem: Option<Expr>,
    pub options: Vec<DeclaredOption>,
    /// Each parameter that is replaced, and the one that it shares.
    pub ties: Vec<(TokenStream, TokenStream, Option<Expr>)>,
}

pub struct DeclaredOption {
    pub name: Ident,
    pub ty: Type,
    pub default: Option<Expr>,
}

pub struct Signature {
    pub input: TensorType,
    pub output: TensorType,
}

/// `[Batch, Seq] of u32`.
pub struct TensorType {
    pub axes: Axes,
    pub element: Option<Type>,
}

pub enum Entry {
    Field(Box<Field>),
    /// Entries in braces with no name. Their fields belong to the struct around them.
    Sequence(Vec<Entry>),
    /// Like a `Sequence`, but its activations are made again in the backward pass.
    Recompute(Span, Vec<Entry>),
    Branches(Branches),
    Part(Box<Part>),
}

pub struct Field {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Option<Ident>,
    pub ty: Type,
    pub value: Value,
}

/// Where a field's first value comes from.
pub enum Value {
    /// A module, built with these options.
    Built(Vec<(Ident, Expr)>),
    /// A module, given whole or by a closure that takes the `Init`.
    Given(Expr),
    /// Not a module.
    Plain(Plain),
}

pub enum Plain {
    Default,
    Given(Expr),
    /// The size of this axis.
    Size(TokenStream),
}

pub struct Branches {
    pub span: Span,
    pub join: Join,
    pub branches: Vec<Entry>,
}

pub enum Join {
    /// Two branches: the body and the shortcut.
    Residual,
    Add,
    /// Along the axis at this position, or else the last.
    Concat(Option<usize>),
    /// Two branches, joined along the channels: the input itself and the body.
    Skip,
}

/// Entries that get a struct of their own: a named group, or the body of a `repeat`.
pub struct Part {
    pub attributes: Vec<Attribute>,
    pub name: Option<Ident>,
    pub span: Span,
    pub count: Option<Expr>,
    pub entries: Vec<Entry>,
}

/// An `impl` block, with its `forward` taken out.
pub struct Forward {
    pub rest: ItemImpl,
    pub function: ImplItemFn,
    pub input: Type,
    pub output: Type,
    /// A second `forward` of the same type, which networks do not use.
    pub is_overload: bool,
}
