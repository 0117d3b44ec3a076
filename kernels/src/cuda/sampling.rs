//! Choosing a token by its logit. One block does what needs the whole vocabulary, so its sums have a fixed order.

use super::{Gpu, Grid, Kernel, Source, source};
use crate::ops::sampling::{Kernels, Penalties, Sampling};
use crate::{Array, DType, Result};

static SOURCE: Source = source!("sampling.cu");
static PENALIZE: Kernel = Kernel::new(&SOURCE, "penalize");
static FIND_TOP_TOKEN: Kernel = Kernel::new(&SOURCE, "find_top_token");
static WEIGH_TOKENS: Kernel = Kernel::new(&SOURCE, "weigh_tokens");
static PICK_TOKEN: Kernel = Kernel::new(&SOURCE, "pick_token");

/// As in `sampling.cu`.
const THREADS: usize = 1024;

impl Kernels for Gpu {
    fn penalize(&self, out: &mut Array, logits: &Array, tokens: &Array, rules: Penalties<'_>) -> Result<()> {
        // Where each sequence starts and the last ends, and then their tokens.
        let mut banned = vec![rules.banned.len() as u32 + 1];
        rules
            .banned
            .iter()
            .for_each(|sequence| banned.push(banned[banned.len() - 1] + sequence.len() as u32));
        banned.extend(rules.banned.iter().copied().flatten());
        let banned = (!rules.banned.is_empty()).then(|| self.buffer_of(&banned)).transpose()?;
        let marks = self.scratch::<bool>(logits.len())?;
        let arguments = (
            out,
            &marks,
            logits,
            logits.len() as u32,
            tokens,
            tokens.len(),
            rules.repetition,
            rules.ngram,
            banned.as_ref(),
            rules.banned.len(),
        );
        self.launch(&PENALIZE, Grid::new(1, THREADS), arguments)
    }

    fn sample(&self, out: &mut Array, logits: &Array, sampling: Sampling, uniform: f64) -> Result<()> {
        let Sampling { temperature, top_k, top_p, min_p } = sampling;
        let (block, highest) = (Grid::new(1, THREADS), self.scratch::<f32>(1)?);
        self.launch(&FIND_TOP_TOKEN, block, (&*out, &highest, logits, logits.len() as u32))?;
        if temperature == 0.0 {
            return Ok(());
        }
        let (mut logits, mut tokens) = (logits.clone(), None);
        if sampling.ranks(logits.len()) {
            logits =
                self.sort(tokens.insert(logits.allocate_beside(logits.dims(), DType::U32)?), &logits, true)?;
        }
        let count = top_k.min(logits.len());
        let weights = self.scratch::<f32>(count)?;
        self.launch(&WEIGH_TOKENS, Grid::covering(count), (&weights, &logits, count, &highest, temperature))?;
        self.launch(&PICK_TOKEN, block, (out, &weights, tokens.as_ref(), count as u32, top_p, min_p, uniform))
    }
}
