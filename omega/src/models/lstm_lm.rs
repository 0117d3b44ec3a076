//! A recurrent language model.

use omega::data::text::Ids;
use omega::models::LanguageModel;
use omega::prelude::*;

network! {
    /// [`LstmLmOf`] without its head.
    #[model(options(dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct LstmLmBody<Vocab: Dim, const D: usize, const HIDDEN: usize, const LAYERS: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, HIDDEN]
    {
        tokens: EmbeddingOf<Vocab, dim![D]>,
        Dropout(p = dropout),
        lstm: Lstm<D, HIDDEN, LAYERS>(dropout = dropout),
        Dropout(p = dropout),
    }
}

network! {
    /// An embedding of width `D`, `LAYERS` LSTMs of width `HIDDEN`, and a linear head. It has no limit on its context.
    ///
    /// Options: `dropout = 0.0`, before, between and after the LSTMs.
    #[model(options(dropout: f32 = 0.0))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct LstmLmOf<Vocab: Dim, const D: usize, const HIDDEN: usize, const LAYERS: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, Vocab]
    {
        body: LstmLmBody<Vocab, D, HIDDEN, LAYERS>(dropout = dropout),
        head: LinearOf<dim![HIDDEN], Vocab>,
    }
}

impl<Vocab: Dim, const D: usize, const HIDDEN: usize, const LAYERS: usize> LanguageModel
    for LstmLmOf<Vocab, D, HIDDEN, LAYERS>
{
    type Width = Const<HIDDEN>;
    type Vocab = Vocab;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<shape![Batch, Seq, HIDDEN]> {
        self.body.forward(tokens, cx)
    }

    fn head(&self) -> &LinearOf<Const<HIDDEN>, Vocab> {
        &self.head
    }

    fn context(&self) -> usize {
        usize::MAX
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}
