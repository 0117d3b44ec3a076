//! Recurrent layers against PyTorch, and what must hold between their ways of running.

use omega::nn::{GruCell, LstmCell, RecurrentCell, RecurrentOf, RnnCell};
use omega::prelude::*;
use omega::tape::Backprop;

use crate::support::{
    Stored, assert_close, assert_refused, check_layer, check_training, device, layers, stored, typed, values,
    with,
};

type Steps = shape![Batch, Seq, 3];

fn stored() -> Stored {
    stored!("recurrent")
}

fn steps(batch: usize, len: usize) -> Tensor<Steps> {
    typed(&DynTensor::normal(&[batch, len, 3], 1, device()))
}

fn lengths(lengths: &[u32]) -> Tensor<(Batch,), u32> {
    Tensor::from_slice(lengths, &[lengths.len()], device()).unwrap()
}

#[test]
fn outputs_match_pytorch() {
    layers! {
        "rnn": Steps => Rnn::<3, 5>::new();
        "rnn with relu": Steps => with::<Rnn<3, 5, 2>>(|options| options.relu(true).bias(false));
        "gru": Steps => Gru::<3, 5, 2>::new();
        "lstm": Steps => Lstm::<3, 17>::new();
        "lstm without bias": Steps => with::<BiLstm<3, 2>>(|options| options.bias(false));
    }
}

/// Checks the outputs with the last state, and then their gradient for the input as a function of its own.
fn check_carried<C: RecurrentCell>(name: &str) {
    type Stack<C> = RecurrentOf<C, dim![3], dim![2], 2, 2>;
    let carried = |model: &Stack<C>, inputs: &[DynTensor], cx: &Ctx| {
        let state = C::state::<shape![Dyn, Batch, 2]>(&inputs[2..]);
        let (y, last) =
            model.forward_with(typed::<Steps, _>(&inputs[0]), Some(&state), Some(&typed(&inputs[1])), cx);
        let y: Tensor<shape![Batch, Seq, 4]> = y;
        let parts: Vec<_> =
            [y.as_dyn()].into_iter().chain(C::parts(&last)).map(|part| part.reshape(&[part.len()])).collect();
        DynTensor::concat(&parts.iter().collect::<Vec<_>>(), 0)
    };
    check_layer(&stored(), &format!("{name} carried"), Stack::<C>::new(), carried);
    check_layer(&stored(), &format!("{name} slope"), Stack::<C>::new(), |model, inputs, cx| {
        let mut inputs = inputs.to_vec();
        inputs[0] = inputs[0].requires_grad();
        let recording = if cx.is_recording() { cx } else { &Ctx::eval() };
        let half_square = carried(model, &inputs, recording).square().sum_all() * 0.5;
        let slope = Backprop::new().record().run(&half_square).get(&inputs[0]).unwrap();
        if cx.is_recording() { slope } else { slope.detach() }
    });
}

#[test]
fn lengths_states_and_second_derivatives_match_pytorch() {
    check_carried::<RnnCell>("rnn");
    check_carried::<GruCell>("gru");
    check_carried::<LstmCell>("lstm");
}

network! {
    struct CharLstm: [Batch, Seq] of u32 -> [Batch, Seq, 11] {
        tokens: Embedding<11, 5>, lstm: Lstm<_, 7, 2>, head: Linear<_, 11>,
    }
}

#[test]
fn an_lstm_has_pytorchs_loss_for_ten_steps() {
    check_training(&stored(), "char lstm", CharLstm::new(), |model, inputs, cx| {
        cross_entropy(&model.forward(typed(&inputs[0]), cx), &typed::<shape![Batch, Seq], u32>(&inputs[1]))
    });
}

#[test]
fn pieces_with_a_carried_state_equal_the_whole() {
    let (lstm, x, cx) = (Lstm::<3, 5, 2>::new().to(device()).unwrap(), steps(2, 6), Ctx::eval());
    let (whole, mut state) = (lstm.forward(x.clone(), &cx), None);
    for (start, len) in [(0, 2), (2, 0), (2, 1), (3, 3)] {
        let (piece, next) = lstm.forward_with(x.narrow(Seq, start, len), state.as_ref(), None, &cx);
        assert_close("a piece", piece.as_dyn(), whole.narrow(Seq, start, len).as_dyn(), 1e-5);
        state = Some(next);
    }
}

#[test]
fn padding_reaches_no_output_and_no_gradient() {
    let lstm = BiLstm::<3, 2>::new().to(device()).unwrap();
    let x = typed::<Steps, _>(&steps(2, 2).as_dyn().pad(1, 0, 1, f64::NAN));
    let (y, (hidden, _)) = lstm.forward_with(x, None, Some(&lengths(&[2, 0])), &Ctx::eval());
    assert_eq!(y.to_vec()[8..], [0.0; 16]);
    assert_eq!(values(&hidden.as_dyn().select(1, 1)), [0.0; 4]);
    let grads = y.sum_all().backward();
    lstm.for_each_param(|path, param| {
        assert!(values(&grads.get(param).unwrap()).iter().all(|slope| slope.is_finite()), "{path}");
    });
}

#[test]
fn an_empty_batch_or_sequence_gives_an_empty_result() {
    let (lstm, gru) = <(BiLstm<3, 2>, Gru<3, 2>)>::new().to(device()).unwrap();
    for (batch, len) in [(0, 3), (2, 0)] {
        let x = steps(batch, len).requires_grad();
        let (y, z) = (lstm.forward(x.clone(), &Ctx::eval()), gru.forward(x, &Ctx::eval()));
        assert_eq!((y.dims(), z.dims()), (&[batch, len, 4][..], &[batch, len, 2][..]));
        (y.sum_all() + z.sum_all() + steps(1, 1).requires_grad().sum_all()).backward();
    }
}

#[test]
fn dropout_lies_between_layers_and_only_in_training() {
    let one = with::<Gru<3, 4>>(|options| options.dropout(0.5)).to(device()).unwrap();
    let two = with::<Gru<3, 4, 2>>(|options| options.dropout(0.5)).to(device()).unwrap();
    let (x, cx) = (steps(2, 3), Ctx::train(0));
    assert_eq!(one.forward(x.clone(), &cx).to_vec(), one.predict(x.clone()).to_vec());
    assert_ne!(two.forward(x.clone(), &cx).to_vec(), two.predict(x.clone()).to_vec());
    assert_eq!(
        two.predict(x.clone()).to_vec(),
        Gru::<3, 4, 2>::new().to(device()).unwrap().predict(x).to_vec()
    );
}

#[test]
fn lengths_and_states_that_do_not_fit_are_refused() {
    let (gru, cx) = (Gru::<3, 2>::new().to(device()).unwrap(), Ctx::eval());
    assert_refused("2 lengths for a batch of 1", || {
        gru.forward_with(steps(1, 3), None, Some(&lengths(&[1, 1])), &cx)
    });
    assert_refused(" 4 ", || gru.forward_with(steps(1, 3), None, Some(&lengths(&[4])), &cx));
    let (_, state) = gru.forward_with(steps(1, 3), None, None, &cx);
    assert_refused("must be [1, 2, 2], but is [1, 1, 2]", || {
        gru.forward_with(steps(2, 3), Some(&state), None, &cx)
    });
}
