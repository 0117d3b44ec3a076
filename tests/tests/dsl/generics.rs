//! Generic networks, and widths that are known only when the program runs.

use omega::prelude::*;

use crate::sample;

#[test]
fn holes_in_a_generic_network_may_be_numbers_or_its_constants() {
    network! {
        struct Net<const D: usize, const CLASSES: usize = 2>: [Batch, D] -> [Batch, CLASSES] {
            norm: LayerNorm<_>,
            stack: repeat 2 {
                residual { up: LinearOf<dim![_], dim![4 * D]>, Gelu, down: LinearOf<dim![_], dim![D]> },
            },
            both: concat(1) { Relu, {} },
            mix: LinearOf<dim![_], dim![7]>,
            head: Linear<_, CLASSES>,
            last: LayerNorm<_>,
        }
    }
    let net = Net::<3>::new();
    let _: (&LayerNorm<3>, &Linear<7, 2>, &LayerNorm<2>) = (&net.norm, &net.head, &net.last);
    assert_eq!(net.stack[1].down.weight.value().dims(), [3, 12]);
    assert_eq!(net.mix.weight.value().dims(), [7, 6]);
    assert_eq!(net.predict(sample(&[5], 0)).dims(), [5, 2]);
}

#[test]
fn a_generic_network_may_have_generic_windows_groups_and_depth() {
    network! {
        struct Depthwise<const C: usize, const K: usize, const DEPTH: usize> {
            layers: repeat DEPTH { conv: Conv2d<C, C, 3, 1, 1, C>, BatchNorm2d<_> },
            pool: MaxPool2d<K>,
        }
    }
    network! {
        struct Net<const CLASSES: usize>: [Batch, 4, 3, 4001] -> [Batch, CLASSES] {
            body: Depthwise<_, 3, 2>, Flatten, head: Linear<_, CLASSES>,
        }
    }
    let net = Net::<2>::new();
    let _: &Linear<{ 4 * 1333 }, 2> = &net.head;
    assert_eq!(net.body.layers[1].conv.weight.value().dims(), [4, 1, 3, 3]);
    assert_eq!(net.predict(Tensor::zeros(&[1])).dims(), [1, 2]);
}

#[test]
fn an_axis_may_occur_only_in_the_signature() {
    network! {
        struct Halve<Side: Dim>: [Batch, 2, Side, Side] -> [Batch, 3, Side / 2, Side / 2] { Conv2d<2, 3, 2, 2> }
    }
    assert_eq!(Halve::<dim![6]>::new().predict(Tensor::zeros(&[1])).dims(), [1, 3, 3, 3]);
}

#[test]
fn a_layer_may_be_a_type_parameter() {
    network! {
        struct Signed<Activation>: [Batch, 2] -> [Batch, 2] { repeat 2 { Activation }, Identity }
    }
    network! {
        struct Open<Activation> { residual { Activation } }
    }
    network! {
        struct Both: [Batch, 2] -> [Batch, 2] { Signed<Relu>, Open<Identity> }
    }
    let x = Tensor::<shape![Batch, 2]>::from_vec(vec![1.0, -3.0], &[1]).unwrap();
    assert_eq!(Signed::<Relu>::new().predict(x.clone()).to_vec(), [1.0, 0.0]);
    assert_eq!(Open::<Relu>::new().predict(x.clone()).to_vec(), [2.0, -3.0]);
    assert_eq!(Both::new().predict(x).to_vec(), [2.0, 0.0]);
}

#[test]
fn a_generic_network_can_hold_a_layer_that_needs_its_inputs_type() {
    #[model]
    struct Negate;
    #[model]
    impl Negate {
        fn forward<S: Shape>(&self, x: Tensor<S>, _: &Ctx) -> Tensor<S> {
            -x
        }
    }
    network! {
        struct Net<const D: usize>: [Batch, D] -> [Batch, 2 * D] { Negate, concat(1) { {}, Relu }, Negate }
    }
    let x = Tensor::from_vec(vec![1.0, -3.0], &[1]).unwrap();
    assert_eq!(Net::<2>::new().predict(x).to_vec(), [1.0, -3.0, 0.0, -3.0]);
}

dims!(Columns, Hidden);

network! {
    struct Table: [Batch, Columns] -> [Batch, 1] {
        first: LinearOf<dim![_], Hidden>, LayerNormOf<dim![_]>,
        wide: LinearOf<dim![_], dim![2 * Hidden]>, Relu,
        last: LinearOf<dim![_], dim![1]>,
    }
}

#[test]
fn init_gives_named_axes_their_sizes() {
    let table: Table = Init::seed(1).size(Columns, 400).size(Hidden, 3).build().unwrap();
    let dims = [table.first.weight.as_dyn(), table.wide.weight.as_dyn(), table.last.weight.as_dyn()]
        .map(|p| p.dims());
    assert_eq!(dims, [[3, 400], [6, 3], [1, 6]]);
    // PyTorch draws a bias within 1 / sqrt(inputs) of zero.
    let bias = table.first.bias.as_ref().unwrap().value().to_vec();
    assert!(bias.iter().all(|term| *term != 0.0 && term.abs() <= 0.05));
    assert_eq!(table.predict(sample(&[2, 400], 0)).dims(), [2, 1]);
}

#[test]
#[should_panic(expected = "a parameter of shape [Hidden, Columns] needs a size for `Hidden`")]
fn a_named_width_without_a_size_is_refused() {
    Table::new();
}

#[test]
fn tokens_become_rows_and_back() {
    fn classify<const D: usize>(
        x: &Tensor<shape![Batch, Seq, D]>,
        head: &Linear<D, 5>,
    ) -> Tensor<shape![Batch, Seq, 5]> {
        let rows: Tensor<shape![Batch * Seq, D]> = x.to_rows();
        head.predict(rows).reshape_like(x)
    }
    let (x, head) = (sample::<shape![Batch, Seq, 4]>(&[2, 3], 0), Linear::new());
    assert_eq!(x.reshape::<shape![Batch * Seq, 2, 2]>().dims(), [6, 2, 2]);
    assert_eq!(classify(&x, &head).to_vec(), head.predict(x).to_vec());
}

#[test]
fn a_generic_model_with_shapes_in_its_fields_derives_debug() {
    #[model]
    #[derive(Debug)]
    struct Gated<Wide: Dim, Inner, const D: usize> {
        gate: Param<shape![Wide, 2 * D]>,
        inner: Inner,
        #[config(3)]
        rounds: u8,
    }

    let text = format!("{:?}", Gated::<Const<5>, Relu, 2>::new());
    assert_eq!(text, "Gated { gate: Param[5, 4], inner: Relu, rounds: 3 }");
}
