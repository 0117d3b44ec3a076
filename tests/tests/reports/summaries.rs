//! A model as a table, a diagram and JSON.

use omega::inspect::Summary;
use omega::prelude::*;
use omega::report::History;
use serde_json::{Value, json};

use crate::{AWKWARD, shown, texts};

network! {
    pub struct Net: [Batch, 1, 8, 8] -> [Batch, 3] {
        conv: Conv2d<_, 4, 3, 1, 1>(bias = false), norm: BatchNorm2d<_>, Relu,
        down: residual { conv: Conv2d<_, 8, 3, 2, 1>, Relu } + { skip: Conv2d<_, 8, 1, 2> }, Relu,
        Flatten, Dropout,
        stack: repeat 2 { residual { fc: Linear<_, 128>, Tanh } },
        head: Linear<_, 3>,
    }
}

type Rows = Tensor<shape![Batch, 4]>;

#[model(tie(twin.weight = shared.weight))]
struct Custom {
    gain: Param<shape![4]>,
    #[init(if = false)]
    absent: Option<Linear<4, 4>>,
    shared: Box<Linear<4, 4>>,
    #[init(bias = false)]
    twin: Linear<4, 4>,
    #[init(repeat = 2)]
    heads: Vec<Linear<4, 1>>,
    calls: Buffer<shape![], u32>,
}

#[model]
impl Custom {
    fn forward(&self, (x, y): (Rows, Rows), cx: &Ctx) -> (Tensor<shape![Batch, 1]>, &'static str) {
        self.calls.update(cx, |calls| calls + 1);
        let joined = (self.shared.forward(x, cx) * self.shared.forward(y, cx)).tanh() * self.gain.get(cx);
        if !cx.is_train() {
            return (self.heads[0].forward(self.twin.forward(joined, cx), cx), "early");
        }
        (self.heads[1].forward(joined, cx), "late")
    }
}

fn net() -> Summary {
    Summary::new(&Net::new(), Tensor::zeros(&[2]))
}

fn parsed(summary: &Summary) -> Value {
    serde_json::from_str(&summary.to_json()).unwrap()
}

/// The table without its heading, and with single spaces between its columns.
fn rows(summary: &Summary) -> Vec<String> {
    let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    summary.to_string().lines().skip(2).map(tidy).collect()
}

/// Each step of the graph, and those that it takes from.
fn flow(summary: &Summary) -> Vec<String> {
    let step = |step: &Value| {
        let ops: Vec<_> = step["ops"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let name = step[if step["kind"] == "layer" { "layer" } else { "kind" }].as_str().unwrap();
        format!("{} {}", if ops.is_empty() { name.into() } else { ops.join("+") }, step["from"])
    };
    parsed(summary)["graph"].as_array().unwrap().iter().map(step).collect()
}

#[test]
fn a_network_lists_every_layer_even_those_that_are_fused() {
    let expected = [
        "(model) Net [2, 3] (33,791)",
        "conv Conv2d [2, 4, 8, 8] [4, 1, 3, 3] 36",
        "norm BatchNorm [2, 4, 8, 8] [4] 8",
        "2 Relu [2, 4, 8, 8]",
        "down Group [2, 8, 4, 4] (336)",
        "conv Conv2d [2, 8, 4, 4] [8, 4, 3, 3] 296",
        "1 Relu [2, 8, 4, 4]",
        "skip Conv2d [2, 8, 4, 4] [8, 4, 1, 1] 40",
        "4 Relu [2, 8, 4, 4]",
        "5 Flatten [2, 128]",
        "6 Dropout [2, 128]",
        "stack List [2, 128] (33,024)",
        "0 Group [2, 128] (16,512)",
        "fc Linear [2, 128] [128, 128] 16,512",
        "1 Tanh [2, 128]",
        "1 Group [2, 128] (16,512)",
        "fc Linear [2, 128] [128, 128] 16,512",
        "1 Tanh [2, 128]",
        "head Linear [2, 3] [3, 128] 387",
        "",
        "33,791 parameters, 8 in buffers, 135.2 kB",
    ];
    assert_eq!(rows(&net()), expected);
    assert_eq!(rows(&net().depth(1))[4..6], ["down Group [2, 8, 4, 4] 336", expected[8]]);
}

#[test]
fn the_graph_follows_shortcuts() {
    let expected = [
        "input []",
        "conv [0]",
        "norm [1]",
        "2 [2]",
        "down.skip [3]",
        "down.conv [3]",
        "down.1 [5]",
        "add [4,6]",
        "4 [7]",
        "5 [8]",
        "6 [9]",
        "stack.0.fc [10]",
        "stack.0.1 [11]",
        "add [10,12]",
        "stack.1.fc [13]",
        "stack.1.1 [14]",
        "add [13,15]",
        "head [16]",
        "output [17]",
    ];
    assert_eq!(flow(&net()), expected);
    let (whole, folded) = (shown("net", net().to_svg()), shown("net_folded", net().depth(1).to_svg()));
    assert!(texts(&whole).contains(&"stack.1.fc") && texts(&whole).contains(&"stack: List"));
    assert!(!texts(&folded).contains(&"stack.1.fc") && texts(&folded).contains(&"33,024 parameters"));
}

#[test]
fn a_hand_written_forward_is_followed_and_changes_no_buffer() {
    let model = Custom::new();
    model.heads[1].freeze();
    let summary = Summary::new(&model, (Tensor::ones(&[3]), Tensor::ones(&[3])));
    let expected = [
        "(model) Custom [3, 1] [4] (34)",
        "shared Linear (runs 2 times) [3, 4] [4, 4] 20",
        "twin Linear (tied) [3, 4] [4, 4]",
        "heads List (10)",
        "0 Linear [3, 1] [1, 4] 5",
        "1 Linear (frozen) [1, 4] 5",
        "",
        "34 parameters, 29 trainable, 1 in buffers, 140 B",
    ];
    assert_eq!(rows(&summary), expected);
    let steps =
        ["input []", "shared [0]", "shared [0]", "mul+tanh [1,2]", "twin [3]", "heads.0 [4]", "output [5]"];
    assert_eq!(flow(&summary), steps);
    assert_eq!(model.calls.value().item(), 0);
    shown("custom", summary.to_svg());
}

#[test]
fn built_in_blocks_show_their_parts() {
    let model = <network![
        Embedding<10, 8>,
        TransformerEncoderLayer<8, 2, 16>,
        MixtureOfExperts<8, SwiGlu<8, 12>, 2, 2>,
        Lstm<8, 6>
    ]>::new();
    let summary = Summary::new(&model, Tensor::<shape![Batch, Seq], u32>::zeros(&[2, 5]));
    for layer in parsed(&summary)["layers"].as_array().unwrap() {
        // A mixture draws noise only in training.
        let runs = usize::from(layer["name"] != "2.noise");
        assert!(layer["calls"] == runs && layer["outputs"].as_array().unwrap().len() == runs, "{layer}");
    }
    assert!(flow(&summary)[1..].iter().all(|step| !step.ends_with("[]")), "{:?}", flow(&summary));
    assert!(rows(&summary).contains(&"linear1 Linear [2, 5, 16] [16, 8] 144".into()), "{summary}");
    assert_eq!(parsed(&summary)["layer_types"]["Lstm"], json!({ "layers": 1, "parameters": 384 }));
    shown("blocks", summary.to_svg());
}

#[test]
fn layers_with_no_fields_are_told_apart() {
    let model = <network![MaxPool2d<2>, Relu, MaxPool2d<2>, Relu]>::new();
    let summary = Summary::new(&model, Tensor::<shape![Batch, 1, 8, 8]>::zeros(&[1]));
    assert_eq!(flow(&summary), ["input []", "0 [0]", "1 [1]", "2 [2]", "3 [3]", "output [4]"]);
}

#[test]
fn a_model_with_no_forward_of_its_own_has_a_summary() {
    let model = <(Linear<4, 2>, Linear<4, 1>)>::new();
    let summary = Summary::of_pass(&model, || model.1.predict(Rows::ones(&[7])));
    assert_eq!(rows(&summary)[1..3], ["0 Linear [2, 4] 10", "1 Linear [7, 1] [1, 4] 5"]);
}

/// The file is also the fixture of the format's first version.
#[test]
fn json_has_the_documented_fields() {
    let model = <network![Linear<2, 1>, Relu]>::new();
    model.0.weight.set(&Tensor::from([[1.0, 4.0]])).unwrap();
    model.0.bias.as_ref().unwrap().set(&Tensor::from([0.5])).unwrap();
    let mut history = History::new();
    [2.0, f64::NAN, 0.5, 1.0]
        .into_iter()
        .zip(1..)
        .for_each(|(loss, step)| history.record("loss", step, loss));
    let summary = Summary::new(&model, Tensor::<shape![Batch, 2]>::zeros(&[3]));
    let summary = summary.history(&history).property(AWKWARD, vec![1, 2]).with_values();

    let mut expected: Value = serde_json::from_str(include_str!("stored/model.json")).unwrap();
    let mut own = parsed(&summary);
    expected["omega_version"] = json!(env!("CARGO_PKG_VERSION"));
    // Rust does not promise how it spells a type.
    for layer in own["layers"].as_array_mut().unwrap() {
        let spelled = layer.as_object_mut().unwrap().remove("rust_type").unwrap();
        assert!(spelled.as_str().unwrap().starts_with(layer["type"].as_str().unwrap()), "{spelled}");
    }
    assert_eq!(own, expected);
}
