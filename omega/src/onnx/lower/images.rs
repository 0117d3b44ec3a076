//! Convolutions, pools and resizing.

use omega_kernels::{DType, Dims};

use super::{Lowered, Op};
use crate::onnx::graph::Value;
use crate::onnx::steps::{Series, steady};
use crate::onnx::wire::Attribute::{self, Int, Sizes, Text};
use crate::ops::{ConvOptions, Interpolation};
use crate::tape::Windows;

fn conv_settings<'a>(options: &'a ConvOptions, pads: &'a [usize]) -> Vec<(&'static str, Attribute<'a>)> {
    vec![
        ("strides", Sizes(&options.stride)),
        ("pads", Sizes(pads)),
        ("dilations", Sizes(&options.dilation)),
        ("group", Int(options.groups as i64)),
    ]
}

/// How many times `part` goes into `whole`, if that is one whole number in every trace.
fn ratio(whole: &[i64], part: &[i64]) -> Option<usize> {
    let quotient = |(whole, part): (&i64, &i64)| (whole.checked_rem(*part)? == 0).then(|| whole / part);
    steady(&whole.iter().zip(part).map(quotient).collect::<Option<Series>>()?).map(|ratio| ratio as usize)
}

impl Op<'_> {
    pub(super) fn conv(&self, options: ConvOptions, relu: bool) -> Value {
        let (graph, pads, bias, scale) =
            (self.graph, options.padding.repeat(2), self.inputs[2], self.inputs[4]);
        let weight = self.then(self.at(1), "Mul", scale.map(|scale| graph.unsqueeze(scale, &[1, 2, 3])));
        let y =
            graph.node("Conv", vec![self.inputs[0], Some(weight), bias], &conv_settings(&options, &pads), 1)
                [0];
        self.epilogue(y, relu)
    }

    pub(super) fn conv_transpose(&self, options: ConvOptions) -> Lowered {
        let extra = |axis: usize| {
            let kernel = self.fixed("a kernel", &self.source(1).dims[2 + axis])?;
            let reach = ((kernel - 1) * options.dilation[axis] + 1) as i64 - 2 * options.padding[axis] as i64;
            let sizes = self.step.dims[2 + axis].iter().zip(&self.source(0).dims[2 + axis]);
            let extra =
                sizes.map(|(output, input)| output - (input - 1) * options.stride[axis] as i64 - reach);
            self.fixed("an output padding", &extra.collect::<Series>())
        };
        let (extra, pads) = ([extra(0)?, extra(1)?], options.padding.repeat(2));
        let mut settings = conv_settings(&options, &pads);
        settings.push(("output_padding", Sizes(&extra)));
        Ok(self.graph.op_with("ConvTranspose", &self.given(), &settings))
    }

    pub(super) fn pool(&self, operator: &'static str, windows: &Windows, counts_padding: bool) -> Value {
        let pads = windows.padding.repeat(2);
        let mut settings = vec![
            ("kernel_shape", Sizes(&windows.kernel)),
            ("strides", Sizes(&windows.stride)),
            ("pads", Sizes(&pads)),
        ];
        settings.extend(counts_padding.then_some(("count_include_pad", Int(1))));
        self.graph.op_with(operator, &[self.at(0)], &settings)
    }

    pub(super) fn adaptive_avg_pool(&self) -> Lowered {
        let (from, to) = (&self.source(0).dims[2..], &self.step.dims[2..]);
        if let Some(kernel) = from.iter().zip(to).map(|(from, to)| ratio(from, to)).collect::<Option<Dims>>()
        {
            let windows =
                Windows { stride: kernel.clone(), padding: Dims::from_elem(0, kernel.len()), kernel };
            return Ok(self.pool("AveragePool", &windows, false));
        }
        (2..self.step.dims.len()).try_fold(self.at(0), |x, axis| self.average_along(x, axis))
    }

    /// Windows of unequal sizes, as a product with the matrix of their weights.
    fn average_along(&self, x: Value, axis: usize) -> Lowered {
        let graph = self.graph;
        let apply = |a, operator, b| graph.op(operator, &[a, b]);
        let (inputs, outputs) = (graph.size_of(self.at(0), axis), self.size(&self.step.dims[axis])?);
        // Input `i` is in window `o` if `o * inputs < (i + 1) * outputs` and `i * outputs < (o + 1) * inputs`.
        let cell = graph.unsqueeze(apply(graph.range(inputs), "Mul", outputs), &[1]);
        let window = apply(graph.range(outputs), "Mul", inputs);
        let after_start = apply(window, "Less", apply(cell, "Add", outputs));
        let inside = graph
            .cast(apply(after_start, "And", apply(cell, "Less", apply(window, "Add", inputs))), DType::F32);
        let weights = apply(inside, "Div", apply(inside, "ReduceSum", graph.axes(&[0])));
        let mut order: Vec<_> = (0..self.step.dims.len()).collect();
        order.swap(axis, self.step.dims.len() - 1);
        Ok(graph.permute(apply(graph.permute(x, &order), "MatMul", weights), &order))
    }

    pub(super) fn interpolate(&self, mode: Interpolation) -> Lowered {
        let (graph, from, to) = (self.graph, &self.source(0).dims, &self.step.dims);
        let is_multiple = to.iter().zip(from).all(|(to, from)| ratio(to, from).is_some());
        let (mode, coordinates) = match mode {
            // `Resize` would round a place that lies on a cell's edge either way.
            Interpolation::Nearest if !is_multiple => {
                return (2..to.len()).try_fold(self.at(0), |x, axis| {
                    let outputs = self.size(&to[axis])?;
                    let scaled = graph.op("Mul", &[graph.range(outputs), graph.size_of(self.at(0), axis)]);
                    Ok(graph.take(x, axis, graph.op("Div", &[scaled, outputs])))
                });
            }
            Interpolation::Nearest => ("nearest", "asymmetric"),
            Interpolation::Linear => ("linear", "half_pixel"),
            Interpolation::LinearAlignCorners => ("linear", "align_corners"),
        };
        let settings = [
            ("mode", Text(mode)),
            ("coordinate_transformation_mode", Text(coordinates)),
            ("nearest_mode", Text("floor")),
        ];
        Ok(graph.node("Resize", vec![self.inputs[0], None, None, Some(self.list(to)?)], &settings, 1)[0])
    }
}
