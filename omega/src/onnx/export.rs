//! What to export, and under which names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use omega_kernels::Array;

use super::probe::{Example, MOST_COMBINATIONS, Probes, Sizing};
use super::{Onnx, lower, refusal, steps};
use crate::module::Path;
use crate::notes::note;
use crate::shape::{Named, Size};
use crate::tape::Cut;
use crate::tensor::leaves;
use crate::{Ctx, DynTensor, Layer, Module, Result, Tensors};

type Function<'a> = Box<dyn Fn(Vec<DynTensor>, &Ctx) -> Vec<DynTensor> + 'a>;

/// An export that is being set up. Each named axis of the inputs may have any size in the file, unless the model's
/// own code reads that size: see [`sizes`](Self::sizes).
#[must_use]
pub struct Export<'a> {
    function: Function<'a>,
    examples: Vec<DynTensor>,
    axes: Vec<&'static [Size]>,
    /// Each parameter's and buffer's first name and its values, by identity.
    state: HashMap<usize, (String, Array)>,
    sizings: BTreeMap<&'static str, Sizing>,
    input_names: Option<Vec<String>>,
    output_names: Option<Vec<String>>,
}

impl<'a> Export<'a> {
    /// Exports `model.predict`. `example` is any input that it takes; a small one is quickest.
    pub fn new<In: Tensors, M: Layer<In, Out: Tensors>>(model: &'a M, example: In) -> Self {
        Self::custom(model, example, |model, x, cx| model.forward(x, cx))
    }

    /// Exports any function of `model`, such as another of its methods, or `forward` with the steps around it.
    pub fn custom<M: Module, In: Tensors, Out: Tensors>(
        model: &'a M,
        example: In,
        function: impl Fn(&M, In, &Ctx) -> Out + 'a,
    ) -> Self {
        let (mut axes, mut state) = (Vec::new(), HashMap::new());
        example.list_axes(&mut axes);
        let axes = example
            .to_list()
            .iter()
            .zip(axes)
            .filter(|(tensor, _)| !tensor.is_placeholder())
            .map(|(_, axes)| axes)
            .collect();
        let (examples, structure) = (leaves(&example), example.to_list());
        model.visit(&Path::ROOT, &mut |path, found| {
            state.entry(found.identity()).or_insert_with(|| (path.to_string(), found.value().array));
        });
        Self {
            function: Box::new(move |inputs, cx| {
                let mut given = inputs.into_iter();
                let mut all = structure
                    .iter()
                    .map_while(|own| if own.is_placeholder() { Some(own.clone()) } else { given.next() });
                leaves(&function(model, In::assemble(&mut all), cx))
            }),
            examples,
            axes,
            state,
            sizings: BTreeMap::new(),
            input_names: None,
            output_names: None,
        }
    }

    /// Names the inputs, which are otherwise `input`, or `input_0`, `input_1` and so on.
    pub fn inputs(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { input_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Names the outputs, which are otherwise `output`, or `output_0`, `output_1` and so on.
    pub fn outputs(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { output_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Keeps a named axis at the size that it has in the example: `.fixed(Seq)`.
    pub fn fixed<A: Named>(mut self, _axis: A) -> Self {
        self.sizings.insert(A::NAME, Sizing::Fixed);
        self
    }

    /// Makes the file accept just these sizes of a named axis, the example's among them: `.sizes(Seq, 1..=512)`.
    ///
    /// The model is run at each, and at each combination with another such axis, up to 10,000 in all. Without this,
    /// an axis whose size the model reads gets the example's size and as many from 1 up as are quick to run.
    pub fn sizes<A: Named>(mut self, _axis: A, sizes: impl IntoIterator<Item = usize>) -> Self {
        self.sizings.insert(A::NAME, Sizing::Listed(sizes.into_iter().take(MOST_COMBINATIONS + 1).collect()));
        self
    }

    /// Makes the file accept any size of a named axis although the model reads it.
    ///
    /// You vouch that the model does not branch on that size, and computes only sums, products and exact quotients
    /// from it, as in a `reshape`. The file is wrong at other sizes otherwise.
    pub fn unchecked<A: Named>(mut self, _axis: A) -> Self {
        self.sizings.insert(A::NAME, Sizing::Unchecked);
        self
    }

    /// Runs the model at several sizes of each named axis, and turns its ops into ONNX's.
    ///
    /// The error names an op that cannot be exported, or the place where no one graph is right for all sizes.
    pub fn trace(self) -> Result<Onnx> {
        let input_names = names(self.input_names, "input", self.examples.len())?;
        let example = Example::new(&self.examples, &self.axes, &self.sizings)?;
        let probes = Probes::run(&example, &|inputs| {
            let _cut = Cut::here();
            // A replay changes no buffer.
            (self.function)(inputs, &Ctx::eval().no_grad().replay())
        })?;
        let output_names = names(self.output_names, "output", probes.traces[0].outputs.len())?;
        let mut taken: HashSet<_> = self.state.values().map(|(name, _)| name).collect();
        if let Some(name) =
            input_names.iter().chain(&output_names).find(|&name| name.is_empty() || !taken.insert(name))
        {
            return Err(refusal(format!("the name `{name}` is empty, is given twice, or is a parameter's")));
        }
        let steps = steps::side_by_side(&probes)?;
        let onnx = lower::model(&steps, &probes, &self.state, [input_names, output_names])?;
        if let Some((limits, cause)) = probes.limits.as_ref().zip(probes.limits_cause.as_ref()) {
            note(format!(
                "the ONNX file accepts only {limits}, because {cause}; list the sizes that you need with `Export::sizes`"
            ));
        }
        Ok(onnx)
    }
}

fn names(given: Option<Vec<String>>, role: &str, count: usize) -> Result<Vec<String>> {
    match given {
        Some(names) if names.len() == count => Ok(names),
        Some(names) => Err(refusal(format!("the model has {count} {role}(s), but the names are {names:?}"))),
        None if count == 1 => Ok(vec![role.into()]),
        None => Ok((0..count).map(|number| format!("{role}_{number}")).collect()),
    }
}

impl fmt::Debug for Export<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export")
            .field("inputs", &self.axes)
            .field("sizings", &self.sizings)
            .finish_non_exhaustive()
    }
}
