//! Functions of each element, and reductions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use omega_kernels::DType;
use omega_kernels::ops::functions::{Binary, Comparison, GELU_CUBIC, SQRT_2_OVER_PI, Unary};
use omega_kernels::ops::reduce::Reduction;

use super::{Lowered, Op};
use crate::onnx::graph::{Value, carrier};
use crate::onnx::wire::Attribute::{Float, Int};

/// ONNX's functions of one number that have no settings. One of omega's with such a name needs no case of its own.
const NAMESAKES: [&str; 28] = [
    "Abs",
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Cos",
    "Cosh",
    "Erf",
    "Exp",
    "Floor",
    "HardSwish",
    "Log",
    "Neg",
    "Reciprocal",
    "Relu",
    "Round",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Softsign",
    "Sqrt",
    "Tan",
    "Tanh",
];
const NO_COUNTERPART: &str = "has no counterpart in ONNX";

impl Op<'_> {
    /// From `from` to the step's type, as Rust's `as` does it.
    pub(super) fn cast(&self, x: Value, from: DType) -> Value {
        let (graph, to) = (self.graph, self.dtype());
        match (from, to) {
            (DType::F32 | DType::F64, DType::U32 | DType::U8) => {
                let most = if to == DType::U8 { u32::from(u8::MAX) } else { u32::MAX };
                let [least, most] = [0, most].map(|bound| graph.scalar(bound, DType::F64));
                graph.cast(graph.op("Clip", &[graph.cast(x, DType::F64), least, most]), DType::I64)
            }
            (DType::I64, DType::U32) | (DType::I64 | DType::U32, DType::U8) => self.narrowed(x),
            _ if carrier(from) == carrier(to) => x,
            _ => graph.cast(x, carrier(to)),
        }
    }

    /// A result that was computed in `i64` for a narrower type, wrapped around as that type does.
    fn narrowed(&self, y: Value) -> Value {
        match self.dtype() {
            DType::U32 | DType::U8 => self.graph.cast(self.graph.cast(y, self.dtype()), DType::I64),
            DType::Bool => self.graph.cast(y, DType::Bool),
            _ => y,
        }
    }

    /// ONNX does no arithmetic on truth values.
    fn numeric(&self, x: Value, dtype: DType) -> Value {
        if dtype == DType::Bool { self.graph.cast(x, DType::I64) } else { x }
    }

    pub(super) fn unary(&self, function: Unary) -> Lowered {
        let (graph, dtype) = (self.graph, self.dtype());
        let x = self.numeric(self.at(0), dtype);
        let of = |operator, x| graph.op(operator, &[x]);
        let by = |x, operator, number: f64| graph.op(operator, &[x, graph.scalar(number, dtype)]);
        let times = |a, b| graph.op("Mul", &[a, b]);
        let plain = |operator| of(operator, x);
        Ok(self.narrowed(match function {
            // Older runtimes have only the sine in f64, which positions are computed in.
            Unary::Cos if dtype == DType::F64 => of("Sin", by(x, "Add", FRAC_PI_2)),
            Unary::Rsqrt => of("Reciprocal", plain("Sqrt")),
            Unary::Silu => times(x, plain("Sigmoid")),
            Unary::LeakyRelu { slope } => graph.op_with("LeakyRelu", &[x], &[("alpha", Float(slope as f32))]),
            Unary::Elu { alpha } => graph.op_with("Elu", &[x], &[("alpha", Float(alpha as f32))]),
            Unary::Clamp { low, high } => {
                graph.op("Clip", &[x, graph.scalar(low, dtype), graph.scalar(high, dtype)])
            }
            // Both keep their digits near zero.
            Unary::Expm1 => times(of("Tanh", by(x, "Mul", 0.5)), by(plain("Exp"), "Add", 1.0)),
            Unary::Log1p => {
                let sum = by(x, "Add", 1.0);
                let rounding = graph.op("Div", &[graph.op("Sub", &[by(sum, "Sub", 1.0), x]), sum]);
                let near_zero = graph.op("Sub", &[of("Log", sum), rounding]);
                graph.op("Where", &[by(plain("Abs"), "Less", 0.5), near_zero, of("Log", sum)])
            }
            // In the shapes that runtimes know and fuse.
            Unary::Gelu => {
                by(times(x, by(of("Erf", by(x, "Div", FRAC_1_SQRT_2.recip())), "Add", 1.0)), "Mul", 0.5)
            }
            Unary::GeluTanh => {
                let cubic = graph.op("Add", &[x, by(by(x, "Pow", 3.0), "Mul", GELU_CUBIC)]);
                times(by(x, "Mul", 0.5), by(of("Tanh", by(cubic, "Mul", SQRT_2_OVER_PI)), "Add", 1.0))
            }
            _ => plain(
                NAMESAKES
                    .iter()
                    .find(|name| name.eq_ignore_ascii_case(function.name()))
                    .ok_or(NO_COUNTERPART)?,
            ),
        }))
    }

    /// An input, or the number that stands in for it.
    fn operand(&self, input: usize, dtype: DType) -> Lowered {
        self.inputs[input].map_or_else(|| self.scalar(0, dtype), Ok)
    }

    fn sides(&self, dtype: DType) -> Lowered<[Value; 2]> {
        Ok([self.operand(0, dtype)?, self.operand(1, dtype)?].map(|side| self.numeric(side, dtype)))
    }

    pub(super) fn binary(&self, function: Binary) -> Lowered {
        let operator = match function {
            Binary::Add => "Add",
            Binary::Sub => "Sub",
            Binary::Mul => "Mul",
            Binary::Div => "Div",
            Binary::Pow => "Pow",
            Binary::Minimum => "Min",
            Binary::Maximum => "Max",
            _ => return Err(NO_COUNTERPART.into()),
        };
        Ok(self.narrowed(self.graph.op(operator, &self.sides(self.dtype())?)))
    }

    pub(super) fn compare(&self, test: Comparison) -> Lowered {
        let sides = self.sides(self.source(0).dtype())?;
        let apply = |operator| self.graph.op(operator, &sides);
        Ok(match test {
            Comparison::Equal => apply("Equal"),
            Comparison::NotEqual => self.graph.op("Not", &[apply("Equal")]),
            Comparison::Less => apply("Less"),
            Comparison::LessOrEqual => apply("LessOrEqual"),
            Comparison::Greater => apply("Greater"),
            Comparison::GreaterOrEqual => apply("GreaterOrEqual"),
        })
    }

    pub(super) fn choose(&self) -> Lowered {
        let (graph, mask) = (self.graph, self.at(0));
        let (yes, no) = (self.operand(1, self.dtype())?, self.operand(2, self.dtype())?);
        if self.dtype() != DType::Bool {
            return Ok(graph.op("Where", &[mask, yes, no]));
        }
        Ok(graph.op("Or", &[graph.op("And", &[mask, yes]), graph.op("And", &[graph.op("Not", &[mask]), no])]))
    }

    fn terms(&self) -> Value {
        self.numeric(self.at(0), self.source(0).dtype())
    }

    pub(super) fn reduce(&self, reduction: Reduction, axes: &[usize], keep: bool) -> Value {
        if axes.is_empty() {
            return self.at(0);
        }
        let operator = match reduction {
            Reduction::Sum => "ReduceSum",
            Reduction::Mean => "ReduceMean",
            Reduction::Max => "ReduceMax",
            Reduction::Min => "ReduceMin",
        };
        let inputs = [self.terms(), self.graph.axes(axes)];
        self.narrowed(self.graph.op_with(operator, &inputs, &[("keepdims", Int(keep.into()))]))
    }

    pub(super) fn cumulative_sum(&self, axis: usize) -> Value {
        self.narrowed(self.graph.op("CumSum", &[self.at(0), self.graph.scalar(axis as i64, DType::I64)]))
    }

    pub(super) fn extreme(&self, axis: usize, largest: bool) -> Value {
        self.graph.op_with(
            if largest { "ArgMax" } else { "ArgMin" },
            &[self.terms()],
            &[("axis", Int(axis as i64))],
        )
    }

    pub(super) fn sorted(&self, axis: usize, descending: bool) -> Value {
        let inputs = vec![Some(self.terms()), Some(self.graph.size_of(self.at(0), axis))];
        self.graph.node("TopK", inputs, &[("axis", Int(axis as i64)), ("largest", Int(descending.into()))], 2)
            [1]
    }
}
