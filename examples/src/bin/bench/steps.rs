//! One step of each kind of workload.

use omega::prelude::*;
use omega::shape::LogitsFor;
use omega::{Element, Key, Precision, StepGraph};

pub type Step = Box<dyn FnMut()>;

#[derive(Clone, Copy)]
pub struct Setup {
    pub seed: u64,
    pub device: Device,
    pub precision: Precision,
    /// Whether a GPU replays the forward and backward pass as a graph.
    pub replays: bool,
    /// The factor of every batch size.
    pub batches: usize,
}

impl Setup {
    /// Trains on a batch of random inputs with random classes.
    pub fn classify<M, S: Shape, const CLASSES: usize>(self, batch: usize) -> omega::Result<Step>
    where
        M: Layer<Tensor<S>, Out = Tensor<shape![Batch, CLASSES]>> + 'static,
    {
        self.train::<M, _, _, _, _>(
            self.inputs::<S>(batch),
            self.classes::<shape![Batch]>(&[batch * self.batches], CLASSES, 1),
        )
    }

    /// Trains on random sequences with a random token to predict at each position.
    pub fn predict_tokens<M, const VOCAB: usize>(self, batch: usize, seq: usize) -> omega::Result<Step>
    where
        M: Layer<Tensor<shape![Batch, Seq], u32>, Out = Tensor<shape![Batch, Seq, VOCAB]>> + 'static,
    {
        let [ids, targets] = [0, 1]
            .map(|stream| self.classes::<shape![Batch, Seq]>(&[batch * self.batches, seq], VOCAB, stream));
        self.train::<M, _, _, _, _>(ids, targets)
    }

    /// Predicts a batch of random inputs.
    pub fn infer<M: Layer<Tensor<S>> + 'static, S: Shape>(self, batch: usize) -> omega::Result<Step> {
        let (model, x) = (self.model::<M>()?, self.inputs::<S>(batch).with_precision(self.precision));
        Ok(Box::new(move || drop(model.predict(x.clone()))))
    }

    fn train<M, S, E, Logits, Labels>(
        self,
        x: Tensor<S, E>,
        labels: Tensor<Labels, u32>,
    ) -> omega::Result<Step>
    where
        M: Layer<Tensor<S, E>, Out = Tensor<Logits>> + 'static,
        S: Shape,
        E: Element,
        Logits: LogitsFor<Labels>,
        Labels: Shape,
    {
        let (mut model, mut optimizer) = (self.model::<M>()?, AdamW::new(1e-4));
        let loss = |model: &M, (x, labels): &(Tensor<S, E>, Tensor<Labels, u32>), cx: &Ctx| {
            cross_entropy(&model.forward(x.clone(), cx), labels)
        };
        let (mut graph, batch) = (StepGraph::new(loss), (x, labels));
        Ok(Box::new(move || {
            let cx = Ctx::train(self.seed).with_precision(self.precision);
            let gradients = if self.replays {
                graph.run(&model, &batch, &cx).1
            } else {
                loss(&model, &batch, &cx).backward()
            };
            optimizer.step(&mut model, &gradients);
        }))
    }

    fn model<M: Module>(self) -> omega::Result<M> {
        Init::seed(self.seed).device(self.device).build()
    }

    fn inputs<S: Shape>(self, batch: usize) -> Tensor<S> {
        Tensor::normal(&[batch * self.batches], self.seed).to(self.device)
    }

    fn classes<S: Shape>(self, named: &[usize], count: usize, stream: u64) -> Tensor<S, u32> {
        let draws = Tensor::<S, f64>::uniform(named, Key { seed: self.seed, stream });
        (draws * count as f64).cast().to(self.device)
    }
}
