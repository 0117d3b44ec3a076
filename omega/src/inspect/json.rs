//! A summary as JSON. The manual describes the fields, and a change to their meaning raises [`VERSION`].

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Summary;
use super::trace::{GraphNode, Kind};
use super::tree::{Held, Tree};
use crate::DType;
use crate::report::History;

const VERSION: u32 = 1;

pub(super) fn describe(summary: &Summary) -> Value {
    let Summary { tree, trace, .. } = summary;
    let counts = tree.param_counts();
    let layers = tree.layers.iter().zip(&trace.runs).zip(&counts).map(|((layer, (calls, shapes)), count)| {
        json!({
            "name": layer.name,
            "parent": layer.parent.map(|parent| &tree.layers[parent].name),
            "type": layer.kind(),
            "rust_type": layer.short_type(),
            "calls": calls,
            "outputs": shapes,
            "parameters": count,
        })
    });
    let tensors = |are_params: bool| -> Value {
        let chosen = tree.tensors.iter().filter(|held| held.is_param == are_params);
        chosen.map(|held| tensor(held, summary.has_values)).collect()
    };
    json!({
        "format": "omega-model",
        "format_version": VERSION,
        "omega_version": env!("CARGO_PKG_VERSION"),
        "model": tree.layers[0].kind(),
        "totals": {
            "parameters": counts[0],
            "trainable": summary.count(|held| held.is_trainable),
            "active": summary.active_params,
            "buffers": summary.count(|held| !held.is_param),
            "bytes": summary.bytes(),
        },
        "layer_types": layer_types(tree),
        "layers": layers.collect::<Value>(),
        "graph": trace.steps.iter().map(|each| step(tree, each)).collect::<Value>(),
        "parameters": tensors(true),
        "buffers": tensors(false),
        "training": summary.history.as_ref().map(training),
        "properties": summary.properties,
    })
}

/// For each type, its layers and the parameters that are their own fields.
fn layer_types(tree: &Tree) -> Map<String, Value> {
    let mut types = BTreeMap::<_, [usize; 2]>::new();
    tree.layers.iter().for_each(|layer| types.entry(layer.kind()).or_default()[0] += 1);
    for param in tree.tensors.iter().filter(|held| held.is_param) {
        types.entry(tree.layers[param.names[0].1].kind()).or_default()[1] += param.value.len();
    }
    let entry = |(kind, [layers, params]): (&str, [usize; 2])| {
        (kind.into(), json!({ "layers": layers, "parameters": params }))
    };
    types.into_iter().map(entry).collect()
}

fn step(tree: &Tree, step: &GraphNode) -> Value {
    let (kind, ops) = match &step.kind {
        Kind::Input => ("input", &[][..]),
        Kind::Layer => ("layer", &[][..]),
        Kind::Ops(names) => ("ops", &names[..]),
        Kind::Output => ("output", &[][..]),
    };
    json!({ "kind": kind, "layer": tree.layers[step.layer].name, "ops": ops, "from": step.sources, "outputs": step.shapes })
}

fn tensor(held: &Held, has_values: bool) -> Value {
    let values = held.value.cast(DType::F64).to_vec::<f64>();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
    let mut entry = json!({
        "name": held.names[0].0,
        "tied_to": held.names[1..].iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "shape": held.value.dims(),
        "element": held.value.dtype().to_string(),
        "count": values.len(),
        "trainable": held.is_trainable,
        "mean": mean,
        "std": variance.sqrt(),
        "min": values.iter().copied().reduce(f64::min),
        "max": values.iter().copied().reduce(f64::max),
    });
    if has_values {
        entry["values"] = values.into();
    }
    entry
}

fn training(history: &History) -> Value {
    let series = |name: &str| {
        let points = history.series(name);
        let finite = points.iter().filter(|(_, value)| value.is_finite());
        let point =
            |point: Option<&(u64, f64)>| point.map(|(step, value)| json!({ "step": step, "value": value }));
        let record = json!({
            "points": points.len(),
            "first": point(points.first()),
            "last": point(points.last()),
            "min": point(finite.clone().min_by(|a, b| a.1.total_cmp(&b.1))),
            "max": point(finite.rev().max_by(|a, b| a.1.total_cmp(&b.1))),
        });
        (name.to_owned(), record)
    };
    let steps = history.names().flat_map(|name| history.series(name)).map(|&(step, _)| step).max();
    json!({ "last_step": steps, "series": history.names().map(series).collect::<Map<_, _>>() })
}
