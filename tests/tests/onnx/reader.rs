//! Reads an ONNX file back, by the field numbers of `onnx.proto`.

use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Copy)]
struct Message<'a>(&'a [u8]);

enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

fn varint(rest: &mut &[u8]) -> u64 {
    let len = rest.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    rest.split_off(..len).unwrap().iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}

impl<'a> Message<'a> {
    fn fields(self, wanted: u64) -> Vec<Field<'a>> {
        let (mut rest, mut found) = (self.0, Vec::new());
        while !rest.is_empty() {
            let key = varint(&mut rest);
            let number = if key & 7 == 5 { 4 } else { varint(&mut rest) };
            let field = match key & 7 {
                0 => Field::Number(number),
                _ => Field::Bytes(rest.split_off(..number as usize).unwrap()),
            };
            found.extend((key >> 3 == wanted).then_some(field));
        }
        found
    }

    fn numbers(self, field: u64) -> Vec<u64> {
        self.fields(field)
            .iter()
            .filter_map(|field| if let Field::Number(n) = field { Some(*n) } else { None })
            .collect()
    }

    fn parts(self, field: u64) -> Vec<Self> {
        self.fields(field)
            .iter()
            .filter_map(|field| if let Field::Bytes(b) = field { Some(Self(b)) } else { None })
            .collect()
    }

    fn texts(self, field: u64) -> Vec<&'a str> {
        self.parts(field).iter().map(|part| str::from_utf8(part.0).unwrap()).collect()
    }
}

pub struct Node<'a> {
    pub operator: &'a str,
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
    /// Those that are one integer.
    pub settings: BTreeMap<&'a str, u64>,
}

pub struct Stored<'a> {
    pub type_code: u64,
    pub dims: Vec<usize>,
    pub bytes: &'a [u8],
    pub place: BTreeMap<&'a str, &'a str>,
}

pub struct Model<'a> {
    pub opset: u64,
    pub nodes: Vec<Node<'a>>,
    pub stored: BTreeMap<&'a str, Stored<'a>>,
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
}

impl<'a> Model<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let graph = Message(bytes).parts(7)[0];
        let node = |node: Message<'a>| Node {
            operator: node.texts(4)[0],
            inputs: node.texts(1),
            outputs: node.texts(2),
            settings: node
                .parts(5)
                .iter()
                .filter_map(|part| Some((part.texts(1)[0], *part.numbers(3).first()?)))
                .collect(),
        };
        let stored = |tensor: Message<'a>| {
            let dims = tensor.numbers(1).iter().map(|&size| size as usize).collect();
            let place = tensor.parts(13).iter().map(|entry| (entry.texts(1)[0], entry.texts(2)[0])).collect();
            (
                tensor.texts(8)[0],
                Stored {
                    type_code: tensor.numbers(2)[0],
                    dims,
                    bytes: tensor.parts(9).first().map_or(&[], |raw| raw.0),
                    place,
                },
            )
        };
        let names = |field| graph.parts(field).iter().map(|port| port.texts(1)[0]).collect();
        Self {
            opset: Message(bytes).parts(8)[0].numbers(2)[0],
            nodes: graph.parts(1).into_iter().map(node).collect(),
            stored: graph.parts(5).into_iter().map(stored).collect(),
            inputs: names(11),
            outputs: names(12),
        }
    }

    pub fn operators(&self) -> Vec<&'a str> {
        self.nodes.iter().map(|node| node.operator).collect()
    }

    /// Each value is made once, before its first use, and each node is of use.
    pub fn assert_sound(&self) {
        let mut made: HashSet<_> = self.inputs.iter().chain(self.stored.keys()).chain([&""]).collect();
        let used: HashSet<_> = self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).collect();
        for node in &self.nodes {
            assert!(node.inputs.iter().all(|input| made.contains(input)), "{:?}", node.inputs);
            assert!(node.outputs.iter().all(|output| made.insert(output)), "{:?}", node.outputs);
            assert!(node.outputs.iter().any(|output| used.contains(output)), "{:?}", node.outputs);
        }
        assert!(self.outputs.iter().all(|output| made.contains(output)));
    }
}
