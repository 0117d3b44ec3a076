// mend: `shape![Seq, Batch]` -> `shape![Batch, Seq]`
use omega::{nn::AttentionMask, prelude::*};

fn main() {
    let x = Tensor::<shape![Batch, Seq, 8]>::zeros(&[3, 3]);
    let ids = Tensor::<shape![Seq, Batch], u32>::ones(&[3, 3]);
    let mask = AttentionMask::visible_keys(&ids.ne(0));
    MultiheadAttention::<8, 2>::new().forward_with(x, Some(&mask), None, &Ctx::eval());
}
