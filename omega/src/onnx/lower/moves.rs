//! Ops that only move elements.

use omega_kernels::DType;

use super::{Lowered, Op};
use crate::onnx::graph::Value;
use crate::onnx::steps::{Series, steady};
use crate::onnx::wire::Attribute::{Int, Text};

/// Where `len` positions from `start`, `step` apart, end.
fn ends(start: &[i64], len: &[i64], step: usize) -> Series {
    start.iter().zip(len).map(|(start, len)| start + len * step as i64).collect()
}

impl Op<'_> {
    pub(super) fn reshape(&self) -> Lowered {
        let (graph, from, to) = (self.graph, &self.source(0).dims, &self.step.dims);
        if from == to {
            return Ok(self.at(0));
        }
        // A 0 in ONNX keeps the input's size.
        let written = |(axis, sizes): (usize, &Series)| match steady(sizes) {
            Some(size) => (size > 0).then_some(size),
            None => (from.get(axis) == Some(sizes)).then_some(0),
        };
        if let Some(shape) = to.iter().enumerate().map(written).collect::<Option<Vec<_>>>() {
            return Ok(graph.op("Reshape", &[self.at(0), graph.ints(&shape)]));
        }
        let mut sizes: Vec<_> = to.iter().map(|sizes| self.size(sizes)).collect();
        // One size can be whatever is left.
        if let Some(unknown) = sizes.iter_mut().find(|size| size.is_err()) {
            *unknown = Ok(graph.ints(&[-1]));
        }
        let shape = graph.concat(&sizes.into_iter().collect::<Lowered<Vec<_>>>()?, 0);
        Ok(graph.op_with("Reshape", &[self.at(0), shape], &[("allowzero", Int(1))]))
    }

    pub(super) fn broadcast(&self, x: Value, from: &[Series], to: &[Series]) -> Lowered {
        Ok(if from == to { x } else { self.graph.op("Expand", &[x, self.list(to)?]) })
    }

    pub(super) fn slice(&self, axis: usize, step: usize) -> Lowered {
        let (graph, whole, start) = (self.graph, &self.source(0).dims[axis], self.whole(0));
        if *whole == self.step.dims[axis] {
            return Ok(self.at(0));
        }
        let end = ends(&start, &self.step.dims[axis], step);
        let takes_the_rest = steady(&end).is_none() && end.iter().zip(whole).all(|(end, whole)| end >= whole);
        let (start, step) = (self.size(&start)?, graph.axes(&[step]));
        let by_parts = |_| {
            self.size(&self.step.dims[axis])
                .map(|len| graph.op("Add", &[start, graph.op("Mul", &[len, step])]))
        };
        let end = if takes_the_rest { graph.ints(&[i64::MAX]) } else { self.size(&end).or_else(by_parts)? };
        Ok(graph.op("Slice", &[self.at(0), start, end, graph.axes(&[axis]), step]))
    }

    /// Scatters the block into the flattened whole, at the places that the same block of a numbering holds.
    pub(super) fn write(&self, adds: bool, steps: &[usize]) -> Lowered {
        let (graph, rank) = (self.graph, steps.len());
        let flat = |x| graph.op("Reshape", &[x, graph.ints(&[-1])]);
        let shaped =
            |x| graph.op_with("Reshape", &[x, graph.op("Shape", &[self.at(0)])], &[("allowzero", Int(1))]);
        let mut places = graph.range(graph.size_of(flat(self.at(0)), 0));
        if rank > 0 {
            let starts = self.list(&(0..rank).map(|axis| self.whole(axis)).collect::<Vec<_>>())?;
            let spans = graph.op("Mul", &[graph.op("Shape", &[self.at(1)]), graph.axes(steps)]);
            let (ends, axes) = (graph.op("Add", &[starts, spans]), graph.axes(&Vec::from_iter(0..rank)));
            places = flat(graph.op("Slice", &[shaped(places), starts, ends, axes, graph.axes(steps)]));
        }
        let reduction = [("reduction", Text(if adds { "add" } else { "none" }))];
        Ok(shaped(graph.op_with(
            "ScatterElements",
            &[flat(self.at(0)), places, flat(self.at(1))],
            &reduction,
        )))
    }

    pub(super) fn pad(&self, axis: usize) -> Lowered {
        let none = vec![0; self.step.dims[axis].len()];
        let mut pads = vec![none; 2 * self.step.dims.len()];
        (pads[axis], pads[self.step.dims.len() + axis]) = (self.whole(0), self.whole(1));
        Ok(self.graph.op("Pad", &[self.at(0), self.list(&pads)?, self.scalar(2, self.dtype())?]))
    }

    pub(super) fn gather(&self, axis: usize) -> Lowered {
        let (graph, index) = (self.graph, &self.source(1).dims);
        if index.iter().enumerate().all(|(at, sizes)| at == axis || steady(sizes) == Some(1)) {
            return Ok(graph.take(self.at(0), axis, graph.op("Reshape", &[self.at(1), graph.ints(&[-1])])));
        }
        let index = self.broadcast(self.at(1), index, &self.step.dims)?;
        Ok(graph.op_with("GatherElements", &[self.at(0), index], &[("axis", Int(axis as i64))]))
    }

    pub(super) fn scatter_add(&self, axis: usize) -> Lowered {
        if self.dtype() == DType::Bool {
            return Err("adds truth values, which ONNX cannot".into());
        }
        let zeros = self.broadcast(self.graph.scalar(0, self.dtype()), &[], &self.step.dims)?;
        let index = self.broadcast(self.at(1), &self.source(1).dims, &self.source(0).dims)?;
        let settings = [("axis", Int(axis as i64)), ("reduction", Text("add"))];
        Ok(self.graph.op_with("ScatterElements", &[zeros, index, self.at(0)], &settings))
    }
}
