// mend: `With<Hidden, Heads>` -> `With<Features, Heads>`
use omega::prelude::*;

dims!(pub Features, pub Hidden, pub Heads, pub Depth);

network! {
    pub struct Net: [Batch, Seq, Features] -> [Batch, Seq, Features] {
        blocks: repeat Depth { attn: MultiheadAttentionWith<Hidden, Heads> },
    }
}

fn main() {
    let init = Init::seed(0).size(Features, 4).size(Hidden, 4);
    init.size(Heads, 2).size(Depth, 1).build::<Net>().unwrap();
}
