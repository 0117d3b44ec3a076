//! What a segmenter is trained on.

use omega::loss::{CrossEntropy, Dice, IGNORE};
use omega::prelude::*;
use omega::shape::{HasLast, LogitsFor};

/// Cross-entropy, which learns fast, plus the Dice loss, which minds small classes. Both leave out [`IGNORE`].
#[track_caller]
pub fn segmentation_loss<S: HasLast + LogitsFor<L>, L: Shape>(
    logits: &Tensor<S>,
    masks: &Tensor<L, u32>,
) -> Tensor<()> {
    CrossEntropy::new().ignore(IGNORE).of(logits, masks).mean()
        + Dice::new().ignore(IGNORE).of(logits, masks).mean()
}
