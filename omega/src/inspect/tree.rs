//! A model's layers and tensors, and which layer a call belongs to.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::module::{Path, State, Visitor};
use crate::tape::watch::Identity;
use crate::{DynTensor, Module};

/// The layers, each before those that it holds. The first is the model itself.
#[derive(Clone, Default)]
pub(super) struct Tree {
    pub layers: Vec<Layer>,
    pub tensors: Vec<Held>,
}

#[derive(Clone)]
pub(super) struct Layer {
    /// Its dotted name.
    pub name: String,
    /// What its name adds to its parent's.
    pub field: String,
    pub parent: Option<usize>,
    pub depth: usize,
    /// Those of the boxes and options around it, and last its own.
    identities: Vec<Identity>,
}

/// A parameter or a buffer.
#[derive(Clone)]
pub(super) struct Held {
    /// Each of its names, with the layer that calls it so. It counts for the first.
    pub names: Vec<(String, usize)>,
    pub value: DynTensor,
    pub is_param: bool,
    pub is_trainable: bool,
    identity: usize,
}

impl Tree {
    pub fn of(model: &impl Module) -> Self {
        Self::from_walk(Identity::of(model), &|path, visitor| model.visit(path, visitor))
    }

    fn from_walk(model: Identity, walk: &dyn Fn(&Path<'_>, &mut Visitor<'_>)) -> Self {
        let root = Layer {
            name: String::new(),
            field: "(model)".into(),
            parent: None,
            depth: 0,
            identities: vec![model],
        };
        let tree = Mutex::new(Self { layers: vec![root], tensors: Vec::new() });
        let locked = || tree.lock().unwrap_or_else(PoisonError::into_inner);
        let add_part = |path: &Path<'_>, part| locked().add_part(path.to_string(), part);
        walk(&Path::listing(&add_part), &mut |path, state| locked().add_tensor(path.to_string(), state));
        let mut tree = std::mem::take(&mut *locked());
        tree.owner_of("");
        tree
    }

    fn add_part(&mut self, name: String, part: Identity) {
        if let Some(same) = self.layers.last_mut().filter(|last| last.name == name) {
            return same.identities.push(part);
        }
        let parent = self.owner_of(&name);
        let Layer { name: outer, depth, .. } = &self.layers[parent];
        let field = name[outer.len()..].trim_start_matches('.').into();
        self.layers.push(Layer {
            name,
            field,
            parent: Some(parent),
            depth: depth + 1,
            identities: vec![part],
        });
    }

    fn add_tensor(&mut self, name: String, state: State<'_>) {
        // The field that was just listed has turned out to be no layer.
        self.layers.pop_if(|last| last.name == name && last.parent.is_some());
        let owner = self.owner_of(&name);
        match self.tensors.iter_mut().find(|held| held.identity == state.identity()) {
            Some(tied) => tied.names.push((name, owner)),
            None => self.tensors.push(Held {
                names: vec![(name, owner)],
                value: state.stored(),
                is_param: matches!(state, State::Param(_)),
                is_trainable: matches!(state, State::Param(param) if !param.is_frozen()),
                identity: state.identity(),
            }),
        }
    }

    /// The innermost layer around `name`. The walk has left the others, so empty containers among them are dropped.
    fn owner_of(&mut self, name: &str) -> usize {
        let mut at = self.layers.len() - 1;
        while let Some(parent) = self.layers[at].parent {
            let layer = &self.layers[at];
            if name.strip_prefix(&layer.name).is_some_and(|rest| rest.starts_with('.')) {
                break;
            }
            let is_container =
                ["core::option::", "alloc::vec::"].iter().any(|start| layer.type_name().starts_with(start));
            if is_container && at + 1 == self.layers.len() && self.own_tensors(at).next().is_none() {
                self.layers.pop();
            }
            at = parent;
        }
        at
    }

    /// `layer`, and then the layers around it from the inside out.
    pub fn lineage(&self, layer: usize) -> impl Iterator<Item = usize> + use<'_> {
        std::iter::successors(Some(layer), |&at| self.layers[at].parent)
    }

    pub fn is_leaf(&self, layer: usize) -> bool {
        self.layers.get(layer + 1).is_none_or(|next| next.parent != Some(layer))
    }

    /// The tensors that are fields of `layer` itself, tied ones too.
    pub fn own_tensors(&self, layer: usize) -> impl Iterator<Item = &Held> {
        self.tensors.iter().filter(move |held| held.names.iter().any(|&(_, owner)| owner == layer))
    }

    /// How many numbers the parameters in and under each layer hold.
    pub fn param_counts(&self) -> Vec<u64> {
        let mut counts = vec![0; self.layers.len()];
        for param in self.tensors.iter().filter(|held| held.is_param) {
            self.lineage(param.names[0].1).for_each(|layer| counts[layer] += param.value.len() as u64);
        }
        counts
    }
}

impl Layer {
    fn type_name(&self) -> &'static str {
        self.identities.last().map_or("", |own| own.type_name)
    }

    /// Its field's name, indented to show its depth in a table.
    pub fn indented(&self) -> String {
        "  ".repeat(self.depth) + &self.field
    }

    /// Its type with no sizes, such as `Linear`.
    pub fn kind(&self) -> &'static str {
        let full = self.type_name();
        if full.starts_with(['[', '(']) || full.starts_with("alloc::vec::") {
            return "List";
        }
        let mut names = full.split(['<', ',']).filter_map(|path| path.rsplit("::").next());
        let name = names.next().unwrap_or(full);
        match ["Of", "With", "Rect"].into_iter().find_map(|suffix| name.strip_suffix(suffix)) {
            // The macros' own structs, for groups and repeats.
            _ if name.starts_with("__") => "Group",
            // Built-in layers go by their aliases, and a recurrent one by its cell.
            Some("Recurrent") => names.next().and_then(|cell| cell.strip_suffix("Cell")).unwrap_or(name),
            Some(usual) if full.starts_with("omega::") => usual,
            _ => name,
        }
    }

    /// Its type with its sizes but no module paths, such as `LinearOf<Const<4>, Const<2>>`.
    pub fn short_type(&self) -> String {
        let words = self.type_name().split_inclusive(['<', '>', ' ', '[', '(']);
        words.map(|word| word.rsplit("::").next().unwrap_or(word)).collect()
    }
}

/// The layers that are running, from the outermost in.
pub(super) struct Calls {
    by_address: HashMap<usize, Vec<usize>>,
    running: Vec<Running>,
}

struct Running {
    layer: usize,
    /// The layers that it has called so far.
    called: Vec<usize>,
}

impl Calls {
    pub fn new(tree: &Tree) -> Self {
        let mut by_address = HashMap::<_, Vec<_>>::new();
        for (at, layer) in tree.layers.iter().enumerate() {
            layer.identities.iter().for_each(|own| by_address.entry(own.address).or_default().push(at));
        }
        Self { by_address, running: Vec::new() }
    }

    pub fn innermost(&self) -> Option<usize> {
        self.running.last().map(|running| running.layer)
    }

    /// Starts a call, unless the layer is not the model's or has just been announced.
    pub fn enter(&mut self, tree: &Tree, part: Identity) -> Option<usize> {
        let is_it = |&layer: &usize| tree.layers[layer].identities.contains(&part);
        let outer = self.innermost();
        if outer.as_ref().is_some_and(is_it) {
            return None;
        }
        // Layers with no fields, such as two ReLUs, can share an address. Their order tells them apart.
        let called = self.running.last().map_or(&[][..], |running| &running.called);
        let doubt = |&layer: &usize| {
            let is_inside = outer.is_none_or(|outer| tree.lineage(layer).any(|around| around == outer));
            let follows =
                called.last().is_some_and(|&last| tree.lineage(layer.max(1) - 1).any(|at| at == last));
            (!is_inside, !follows, called.contains(&layer), layer)
        };
        let layer = self.by_address.get(&part.address)?.iter().copied().filter(is_it).min_by_key(doubt)?;
        if let Some(outer) = self.running.last_mut() {
            outer.called.push(layer);
        }
        self.running.push(Running { layer, called: Vec::new() });
        Some(layer)
    }

    pub fn leave(&mut self) {
        self.running.pop();
    }
}
