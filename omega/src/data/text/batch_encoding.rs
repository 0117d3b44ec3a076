//! Texts, or pairs of them, as the input of an encoder.

use super::padded::too_long;
use super::{Ids, Mask, Tokenizer};
use crate::loss::IGNORE;
use crate::{Device, Error, Random, Result, Tensor, Tensors};

/// The input of an encoder such as BERT: texts or pairs with their special tokens, padded to the longest.
///
/// A row that is too long for the tokenizer's [context](Tokenizer::context) is an error, unless
/// [`Tokenizer::with_max_len`] cuts it.
#[derive(Clone, Debug, Tensors)]
#[non_exhaustive]
pub struct BatchEncoding {
    /// The tokens.
    pub ids: Ids,
    /// Their types, which in most models are 1 in the second text of a pair and 0 elsewhere.
    pub segments: Ids,
    /// False on padding.
    pub mask: Mask,
}

impl From<(Ids, Mask)> for BatchEncoding {
    fn from((ids, mask): (Ids, Mask)) -> Self {
        Self { segments: ids.zeros_like(), ids, mask }
    }
}

impl BatchEncoding {
    /// From tensors of one shape.
    pub fn new(ids: Ids, segments: Ids, mask: Mask) -> Self {
        Self { ids, segments, mask }
    }

    /// One text.
    pub fn text(tokenizer: &Tokenizer, text: &str) -> Result<Self> {
        Self::texts(tokenizer, &[text])
    }

    /// One pair.
    pub fn pair(tokenizer: &Tokenizer, first: &str, second: &str) -> Result<Self> {
        Self::pairs(tokenizer, &[(first, second)])
    }

    /// A row for each text.
    pub fn texts(tokenizer: &Tokenizer, texts: &[impl AsRef<str>]) -> Result<Self> {
        let framed = tokenizer.with_special_tokens();
        let rows = texts.iter().map(|text| Ok((framed.encode(text.as_ref())?, Vec::new())));
        Self::padded(tokenizer, &rows.collect::<Result<Vec<_>>>()?)
    }

    /// A row for each pair.
    pub fn pairs(tokenizer: &Tokenizer, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self> {
        let framed = tokenizer.with_special_tokens();
        let rows = pairs.iter().map(|(first, second)| framed.encode_pair(first.as_ref(), second.as_ref()));
        Self::padded(tokenizer, &rows.collect::<Result<Vec<_>>>()?)
    }

    fn padded(tokenizer: &Tokenizer, rows: &[(Vec<u32>, Vec<u32>)]) -> Result<Self> {
        let context = tokenizer.context();
        if let Some(row) = rows.iter().position(|(ids, _)| ids.len() > context) {
            return Err(too_long(&format!("row {} has {} tokens", row + 1, rows[row].0.len()), context));
        }
        let dims = [rows.len(), rows.iter().map(|(ids, _)| ids.len()).fold(1, usize::max)];
        let (mut ids, mut segments, mut mask) = (Vec::new(), Vec::new(), Vec::new());
        for (own_ids, own_segments) in rows {
            let end = ids.len() + dims[1];
            ids.extend(own_ids);
            mask.resize(ids.len(), true);
            segments.extend(own_segments);
            ids.resize(end, tokenizer.pad().unwrap_or(0));
            mask.resize(end, false);
            segments.resize(end, 0);
        }
        Ok(Self::new(
            Ids::from_vec(ids, &dims)?,
            Ids::from_vec(segments, &dims)?,
            Mask::from_vec(mask, &dims)?,
        ))
    }

    /// The same on `device`.
    #[must_use]
    pub fn to(&self, device: Device) -> Self {
        self.map_tensors(|tensor| tensor.to(device))
    }

    /// An input and its targets for masked language modelling, as in BERT. Each ordinary token is chosen with this
    /// `probability`. Of those, 80% become the mask token, 10% a random one, and 10% stay. The others' target is [`IGNORE`].
    pub fn mask_tokens(
        &self,
        tokenizer: &Tokenizer,
        probability: f64,
        random: &mut Random,
    ) -> Result<(Self, Ids)> {
        let Some(hidden) = ["[MASK]", "<mask>"].into_iter().find_map(|name| tokenizer.id(name)) else {
            return Err(Error::Invalid("the tokenizer has no mask token, `[MASK]` or `<mask>`".into()));
        };
        let (mut ids, mut targets) = (self.ids.to_vec(), vec![IGNORE; self.ids.len()]);
        for ((id, target), is_real) in ids.iter_mut().zip(&mut targets).zip(self.mask.to_vec()) {
            if is_real && !tokenizer.is_special(*id) && random.chance(probability) {
                *target = *id;
                match random.below(10) {
                    0 => {}
                    1 => *id = random.below(tokenizer.len()) as u32,
                    _ => *id = hidden,
                }
            }
        }
        let tensor = |values: &[u32]| Tensor::from_slice(values, self.ids.dims(), self.ids.device());
        Ok((Self { ids: tensor(&ids)?, ..self.clone() }, tensor(&targets)?))
    }
}
