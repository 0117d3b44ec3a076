//! An exported model, and its bytes.

use std::fmt;
use std::io::Write;
use std::path::Path;

use omega_kernels::{Array, DType};

use super::limits::Limits;
use super::refusal;
use super::wire::{Message, type_code};
use crate::io::atomic::replace;
use crate::{Error, Result};

const OPSET: i64 = 18;

/// The version of the file format that came with [`OPSET`].
const FORMAT_VERSION: i64 = 8;

/// Readers of Protocol Buffers take no longer message.
const LONGEST_FILE: usize = i32::MAX as usize;

/// Shorter tensors stay in the model's file, where tools look for shapes and axes.
const SHORTEST_APART: usize = 1024;

/// Tensors in a file of their own start on a page, so that runtimes can map them.
const PAGE: usize = 4096;

/// A model in ONNX's ops, from [`Export::trace`](super::Export::trace). Printing it shows its inputs and outputs,
/// and the sizes that it accepts if those are not all.
pub struct Onnx {
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    pub(super) limits: Option<Limits>,
    pub(super) nodes: Message,
    pub(super) tensors: Vec<(String, Array)>,
}

/// An input or an output.
pub(super) struct Port {
    pub name: String,
    pub dtype: DType,
    pub axes: Vec<PortAxis>,
}

pub(super) enum PortAxis {
    Fixed(i64),
    Named(String),
}

/// A file's contents: each head, followed by its tensor's bytes. So no more than one tensor is copied at a time.
struct Pieces<'a>(Vec<(Message, Option<&'a Array>)>);

impl Onnx {
    /// Writes the file. Past ONNX's limit of 2 GiB, it does as [`save_split`](Self::save_split) does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (whole, _) = self.pieces(None);
        if whole.len() > LONGEST_FILE { self.save_split(path) } else { whole.save(path.as_ref()) }
    }

    /// Writes the graph to `path`, and the weights beside it, to a file whose name adds `.data`.
    pub fn save_split(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, data_path) = (path.as_ref(), path.as_ref().with_added_extension("data"));
        let Some(name) = data_path.file_name().and_then(|name| name.to_str()) else {
            return Err(refusal(format!("{} must end in a file's name, in UTF-8", path.display())));
        };
        let (model, data) = self.pieces(Some(name));
        data.save(&data_path)?;
        model.save(path)
    }

    /// The bytes of the file, for a model of under 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let ((whole, _), mut bytes) = (self.pieces(None), Vec::new());
        if whole.len() > LONGEST_FILE {
            return Err(refusal(format!(
                "one file holds under 2 GiB, and the model has {} bytes",
                whole.len()
            )));
        }
        whole.write(&mut |piece| {
            bytes.extend(piece);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// The model's file and, if it has a name, that of the weights.
    fn pieces(&self, data_name: Option<&str>) -> (Pieces<'_>, Pieces<'_>) {
        let mut graph = self.nodes.clone().bytes(2, "model");
        for (field, ports) in [(11, &self.inputs), (12, &self.outputs)] {
            graph = ports.iter().fold(graph, |graph, port| graph.bytes(field, port.encode()));
        }
        let (mut model, mut data, mut end) = (Pieces(vec![(graph, None)]), Pieces(Vec::new()), 0usize);
        for (name, array) in &self.tensors {
            let (dims, len) = (array.dims().iter().map(|&size| size as i64), byte_len(array));
            let tensor = Message::default().ints(1, dims).int(2, type_code(array.dtype())).bytes(8, name);
            let Some(data_name) = data_name.filter(|_| len >= SHORTEST_APART) else {
                let tensor = tensor.announce(9, len);
                model
                    .0
                    .push((Message::default().announce(5, tensor.0.len() + len).raw(&tensor.0), Some(array)));
                continue;
            };
            let offset = end.next_multiple_of(PAGE);
            data.0.push((Message(vec![0; offset - end]), Some(array)));
            end = offset + len;
            let place =
                [("location", data_name.into()), ("offset", offset.to_string()), ("length", len.to_string())];
            let entries = place.map(|(key, value)| Message::default().bytes(1, key).bytes(2, value));
            let tensor = entries.iter().fold(tensor, |tensor, entry| tensor.bytes(13, entry)).int(14, 1);
            model.0.push((Message::default().bytes(5, tensor), None));
        }
        let head =
            Message::default().int(1, FORMAT_VERSION).bytes(2, "omega").bytes(3, env!("CARGO_PKG_VERSION"));
        let head = head.bytes(8, Message::default().bytes(1, "").int(2, OPSET)).announce(7, model.len());
        model.0.insert(0, (head, None));
        (model, data)
    }
}

fn byte_len(array: &Array) -> usize {
    array.len() * array.dtype().size()
}

impl Pieces<'_> {
    fn len(&self) -> usize {
        self.0.iter().map(|(head, array)| head.0.len() + array.map_or(0, byte_len)).sum()
    }

    fn write(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for (head, array) in &self.0 {
            sink(&head.0)?;
            if let Some(array) = array {
                sink(&array.to_bytes()?)?;
            }
        }
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<()> {
        replace(path, |file| {
            self.write(&mut |piece| file.write_all(piece).map_err(|cause| Error::io(path, cause)))
        })
    }
}

impl Port {
    fn encode(&self) -> Message {
        let new = Message::default;
        let axes = self.axes.iter().map(|axis| match axis {
            PortAxis::Fixed(size) => new().int(1, *size),
            PortAxis::Named(name) => new().bytes(2, name),
        });
        let shape = axes.fold(new(), |shape, axis| shape.bytes(1, axis));
        let tensor = new().int(1, type_code(self.dtype)).bytes(2, shape);
        new().bytes(1, &self.name).bytes(2, new().bytes(1, tensor))
    }

    fn describe(&self) -> String {
        let axes = self.axes.iter().map(|axis| match axis {
            PortAxis::Fixed(size) => size.to_string(),
            PortAxis::Named(name) => name.clone(),
        });
        format!("{}: [{}] of {}", self.name, axes.collect::<Vec<_>>().join(", "), self.dtype)
    }
}

impl fmt::Display for Onnx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ports: &[Port]| ports.iter().map(Port::describe).collect::<Vec<_>>().join(", ");
        write!(f, "{} -> {}", list(&self.inputs), list(&self.outputs))?;
        self.limits.as_ref().map_or(Ok(()), |limits| write!(f, ", only for {limits}"))
    }
}

impl fmt::Debug for Onnx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Onnx({self})")
    }
}
