//! Sizes and settings as values of the graph: constants if all traces agree, and otherwise formulas of shapes.

use omega_kernels::{DType, Element, Scalar};

use super::{Lowered, Op};
use crate::onnx::formula::Formula;
use crate::onnx::graph::{Value, carrier};
use crate::onnx::steps::{Series, TracedOp, steady};
use crate::tape::OpKind;

/// How many sizes of earlier tensors a formula may choose from, besides those of the inputs.
const RECENT: usize = 8;

/// An axis whose size varies, and a tensor that has it.
struct Known<'a> {
    sizes: &'a [i64],
    tensor: Value,
    axis: usize,
}

/// The sizes that the graph can look up so far.
#[derive(Default)]
pub(super) struct KnownSizes<'a> {
    of_inputs: Vec<Known<'a>>,
    /// The latest comes last.
    others: Vec<Known<'a>>,
}

impl<'a> KnownSizes<'a> {
    pub fn learn(&mut self, tensor: Value, step: &'a TracedOp<'_>) {
        for (axis, sizes) in step.dims.iter().enumerate() {
            if steady(sizes).is_some() || self.of_inputs.iter().any(|known| known.sizes == sizes) {
                continue;
            }
            self.others.retain(|known| known.sizes != sizes);
            let list = if matches!(step.kind(), Some(OpKind::Input(_))) {
                &mut self.of_inputs
            } else {
                &mut self.others
            };
            list.push(Known { sizes, tensor, axis });
        }
    }
}

impl Op<'_> {
    /// A whole number, as a list of one.
    pub(super) fn size(&self, wanted: &[i64]) -> Lowered {
        let KnownSizes { of_inputs, others } = self.sizes;
        let latest = others.iter().rev().enumerate();
        let near =
            latest.filter(|(age, known)| *age < RECENT || known.sizes == wanted).map(|(_, known)| known);
        let offered: Vec<_> = of_inputs.iter().chain(near).collect();
        let formula = Formula::find(wanted, &offered.iter().map(|known| known.sizes).collect::<Vec<_>>());
        Ok(self.evaluate(&formula.ok_or_else(|| unexplained(wanted))?, &offered))
    }

    fn evaluate(&self, formula: &Formula, offered: &[&Known<'_>]) -> Value {
        match formula {
            Formula::Number(number) => self.graph.ints(&[*number]),
            Formula::Size(at) => self.graph.size_of(offered[*at].tensor, offered[*at].axis),
            Formula::Apply(operator, sides) => {
                self.graph.op(operator, &sides.each_ref().map(|side| self.evaluate(side, offered)))
            }
        }
    }

    /// A list of whole numbers.
    pub(super) fn list(&self, wanted: &[Series]) -> Lowered {
        if let Some(numbers) = wanted.iter().map(|series| steady(series)).collect::<Option<Vec<_>>>() {
            return Ok(self.graph.ints(&numbers));
        }
        Ok(self.graph.concat(&wanted.iter().map(|series| self.size(series)).collect::<Lowered<Vec<_>>>()?, 0))
    }

    /// A size that ONNX takes as a setting, which cannot vary.
    pub(super) fn fixed(&self, what: &str, sizes: &[i64]) -> Lowered<usize> {
        let size = steady(sizes)
            .ok_or_else(|| format!("has {what} that follows a named axis, which ONNX cannot express"))?;
        Ok(size as usize)
    }

    /// One of the op's numbers that is a position or a count.
    pub(super) fn whole(&self, number: usize) -> Series {
        self.step.numbers[number].iter().map(|&value| i64::from_scalar(value)).collect()
    }

    /// One of the op's numbers, with no axes. It may be a size, its root, or one over either.
    pub(super) fn scalar(&self, number: usize, dtype: DType) -> Lowered {
        let (graph, series) = (self.graph, &self.step.numbers[number]);
        let floats: Vec<f64> = series.iter().map(|&value| f64::from_scalar(value)).collect();
        if series.iter().all(|value| *value == series[0]) || floats.iter().all(|value| value.is_nan()) {
            return Ok(graph.scalar(series[0], dtype));
        }
        let powers: &[(i32, &[&'static str])] = match series[0] {
            Scalar::Float(_) if dtype.is_float() && floats.iter().all(|&value| value >= 0.0) => {
                &[(1, &[]), (-1, &["Reciprocal"]), (2, &["Sqrt"]), (-2, &["Sqrt", "Reciprocal"])]
            }
            _ => &[(1, &[])],
        };
        let undo = |&(power, operators): &(i32, &[&'static str])| {
            let sizes =
                floats.iter().map(|value| nearly_whole(value.powi(power))).collect::<Option<Series>>()?;
            let size = graph.squeeze(self.size(&sizes).ok().filter(|_| steady(&sizes).is_none())?, 0);
            let start = if carrier(dtype) == DType::I64 { size } else { graph.cast(size, dtype) };
            Some(operators.iter().fold(start, |value, operator| graph.op(operator, &[value])))
        };
        powers.iter().find_map(undo).ok_or_else(|| unexplained(&floats))
    }
}

/// Within the rounding of an `f32`.
fn nearly_whole(number: f64) -> Option<i64> {
    ((number - number.round()).abs() <= 4e-7 * number.abs()).then_some(number.round() as i64)
}

fn unexplained<T: PartialEq + std::fmt::Debug + Copy>(series: &[T]) -> String {
    let mut values = series.to_vec();
    values.dedup();
    values.truncate(5);
    format!(
        "takes a number that changes with the inputs' sizes by no sum, product or quotient of them (it was {values:?}); \
         compute it in tensor ops, list sizes at which it is simpler with `.sizes(..)`, or keep the axis at the example's \
         size with `.fixed(..)`"
    )
}
