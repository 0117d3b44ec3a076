//! Each rule on shapes whose result was worked out by hand. Most of these pass by compiling.

use super::*;
use crate::{dim, shape};

fn same<A: sealed::Same<B>, B>() {}

#[test]
fn windows_follow_pytorchs_formulas() {
    same::<<dim![28] as Slide<5, 1, 0>>::Out, dim![24]>();
    same::<<dim![224] as Slide<7, 2, 3>>::Out, dim![112]>();
    same::<<dim![7] as Slide<4, 4, 0>>::Out, dim![1]>();
    same::<<dim![20] as Slide<3, 2, 1, 4>>::Out, dim![7]>();
    same::<<dim![4001] as Slide<3, 1, 2, 2>>::Out, dim![4001]>();
    same::<<Height as Slide<3, 2, 0>>::Out, Height>();
    same::<<dim![7] as Spread<4, 2, 1>>::Out, dim![14]>();
    same::<<dim![7] as Spread<3, 2, 1, 1, 2>>::Out, dim![16]>();

    let fixed = |expr: Option<DimExpr>| expr.and_then(|expr| expr.fixed());
    assert_eq!(fixed(Window::new(3, 2, 1, 4).slide(DimExpr::of(20))), Some(7));
    assert_eq!(fixed(Window::new(400, 160, 0, 1).slide(DimExpr::of(16_000))), Some(98));
    assert_eq!(fixed(Window::new(5, 1, 0, 1).slide(DimExpr::of(4))), None);
    assert_eq!(fixed(Window::new(3, 2, 1, 2).spread(DimExpr::of(7), 1)), Some(16));
}

#[test]
fn flattening_multiplies_sizes_in_and_beyond_the_table() {
    same::<<shape![Batch, 512, 7, 7] as Flat>::Out, shape![Batch, 25088]>();
    same::<<shape![Batch, 16, 61, 61] as Flat>::Out, (Batch, Big<0, 59, 536>)>();
    same::<<shape![Batch, 3, 1001, 1001] as Flat>::Out, (Batch, Big<3, 6, 3>)>();
    same::<<shape![Batch, 3, Height, Width] as Flat>::Out, shape![Batch, Dyn]>();
    assert_eq!(<Big<3, 6, 3>>::SIZE, Size::Fixed(3 * 1001 * 1001));
}

#[test]
fn axes_are_joined_inserted_reordered_and_split() {
    same::<<shape![Batch, 3] as Concat<shape![Batch, 5], Last, Last>>::Out, shape![Batch, 8]>();
    same::<<shape![Seq, 3] as Concat<shape![1, 3], Seq, At<0>>>::Out, shape![Seq, 3]>();
    same::<<shape![Batch, 3] as Insert<At<1>>>::Inserted<One>, shape![Batch, One, 3]>();
    same::<<shape![] as Insert<At<0>>>::Inserted<Seq>, shape![Seq]>();
    same::<<shape![Batch, 3] as Insert<Last>>::Inserted<Seq>, shape![Batch, 3, Seq]>();
    same::<<shape![Batch, Seq, 3] as Permute<Order<2, 0, 1>>>::Out, shape![3, Batch, Seq]>();
    same::<<shape![Batch, 96] as Chunks<3>>::Chunk, shape![Batch, 32]>();
    same::<<shape![Batch, 4, Seq, 8] as MergeHeads>::Merged, shape![Batch, Seq, 32]>();
    same::<<shape![Batch, Seq, 9] as HasLast>::Rows, dim![Batch * Seq]>();
    same::<Broadcasted<shape![2, One], shape![Seq, One, 3]>, shape![Seq, 2, 3]>();
    same::<<shape![Batch, Seq, 4] as MatMul<shape![4, 5]>>::Out, shape![Batch, Seq, 5]>();
}

#[test]
fn a_reshape_works_out_the_named_sizes() {
    fn reshape<S: Reshape<T>, T: Shape>(dims: &[usize]) -> Vec<usize> {
        const { assert_reshape::<S, T>() };
        reshaped_dims::<S, T>(dims).to_vec()
    }
    assert_eq!(reshape::<shape![Batch, Seq, 6], shape![Batch * Seq, 2, 3]>(&[4, 5, 6]), [20, 2, 3]);
    assert_eq!(reshape::<shape![Batch, 4, Seq], shape![4 * Batch, Seq]>(&[0, 4, 5]), [0, 5]);
    assert_eq!(reshape::<shape![4 * Batch, Seq], shape![Batch, 4, Seq]>(&[12, 5]), [3, 4, 5]);
}

#[test]
fn named_sizes_fill_the_named_axes_in_order() {
    type Images = shape![Batch, 3, Height, One];
    assert_eq!(*Images::dims_from(&[8, 5]).unwrap(), [8, 3, 5, 1]);
    assert_eq!(
        Images::dims_from(&[8]).unwrap_err(),
        "[Batch, 3, Height, One] needs one size for each named axis, 2 in all, but was given [8]"
    );
    assert!(Images::fits(&[0, 3, 9, 1]) && !Images::fits(&[1, 4, 9, 1]) && !Images::fits(&[1, 3, 9]));

    let named = |name: &str| (name == "Seq").then_some(5);
    assert_eq!(*<shape![4 * Seq, 2]>::resolve(&named).unwrap(), [20, 2]);
    assert_eq!(Images::resolve(&named).unwrap_err(), "Batch");
}

#[test]
#[should_panic(expected = "add: `Batch` is 1 on the left but 8 on the right")]
fn a_named_axis_of_size_one_does_not_broadcast() {
    check_broadcast::<shape![Batch, One], shape![Batch, 4]>("add", &[8, 1], &[8, 4]);
    check_broadcast::<shape![Batch, 4], shape![Batch, 4]>("add", &[1, 4], &[8, 4]);
}
