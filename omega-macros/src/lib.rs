//! The macros of omega. Use them through the `omega` crate.
//!
//! `network!` and `#[model]` go through three stages: `parse` reads the tokens into the tree of `ast`,
//! `validate` rejects what cannot work, and `generate` writes the code. No stage looks at the name of a
//! layer, so aliases and users' layers work like the built-in ones.

mod ast;
mod axes;
mod expand;
mod generate;
mod parse;
mod table;
mod tokens;
mod validate;

use proc_macro::TokenStream;

/// A shape: `shape![Batch, 3, D, 4 * D]` is the tuple of those axes.
///
/// A macro cannot look names up, so letter case decides what one means: `D` and `VOCAB` are constants,
/// while `Batch` and `Ht` are axis types. Braces hold any constant expression: `{ WIDTH + 1 }`.
#[proc_macro]
pub fn shape(input: TokenStream) -> TokenStream {
    expand::shape(input.into()).into()
}

/// One axis, written as in [`shape!`]: `dim![64]`, `dim![D]`, `dim![4 * D]`, `dim![D / H]`.
#[proc_macro]
pub fn dim(input: TokenStream) -> TokenStream {
    expand::dim(input.into()).into()
}

/// Declares a network, whose shapes are checked from layer to layer.
///
/// | Entry | Meaning |
/// |---|---|
/// | `fc: Linear<_, 10>` | A named layer; `_` is worked out from its input |
/// | `Dropout(p = 0.1)` | An unnamed layer, with an option |
/// | `blocks: [Block<_>; 4]` | Four layers of one type |
/// | `residual { .. }` | The layers, plus their input |
/// | `residual { .. } + { .. }` | The layers, plus a projection of their input |
/// | `skip { .. }` | The input's channels, and then those that the layers make of it |
/// | `add { a, b, { c, d } }` | Branches that get the same input and are added |
/// | `concat(1) { a, b, { c, d } }` | Branches that are joined along an axis |
/// | `stack: repeat 3 { .. }` | Three copies of the layers, each with its own weights |
/// | `repeat depth { .. }`, `repeat Depth { .. }` | As many as an option says, or as `Init` gives an axis |
/// | `recompute { .. }` | Layers whose activations are not kept, but made again in the backward pass |
/// | `features: { .. }` | Layers grouped under one name |
///
/// The signature, `struct Net: [Batch, 784] -> [Batch, 10]`, may be left out; the network then takes
/// whatever its layers take. As a type, `network![A, B, C]` is those layers in order.
#[proc_macro]
pub fn network(input: TokenStream) -> TokenStream {
    expand::network(input.into()).into()
}

/// On a struct, makes it a module. On an `impl`, makes its `fn forward` a layer's.
///
/// | On the struct | Meaning |
/// |---|---|
/// | `#[model(chain)]` | The fields run in order |
/// | `#[model(require(D % H == 0))]` | A condition on the constants, axes and options |
/// | `#[model(options(bias: bool = true))]` | Options, which the fields' attributes can use |
/// | `#[model(tie(head.weight = embed.weight))]` | Two parameters that are one |
///
/// | On a field | Meaning |
/// |---|---|
/// | `#[init(p = 0.1)]` | Options for the field's layer or parameter |
/// | `#[init(if = bias)]`, `#[init(repeat = 4)]` | Whether an `Option` is filled; the length of a `Vec` |
/// | `#[init(value)]`, `#[init(\|init\| value)]` | The whole field |
/// | `#[option(0.5)]` | A plain value that is an option of this model, and its default |
/// | `#[size(Heads)]` | A `usize` that holds the size of an axis. It also works in `network!` |
/// | `#[config(value)]` | Any other plain value |
///
/// A second `impl` with a `forward` for another input is marked `#[model(overload)]`.
#[proc_macro_attribute]
pub fn model(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand::model(arguments.into(), item.into()).into()
}

/// Makes a struct of tensors a batch, an input or an output, wherever a tuple of them can be one.
#[proc_macro_derive(Tensors)]
pub fn tensors(item: TokenStream) -> TokenStream {
    expand::tensors(item.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn size_table(_: TokenStream) -> TokenStream {
    table::source().parse().expect("the table is valid Rust")
}
