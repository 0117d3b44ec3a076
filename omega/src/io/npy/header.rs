//! What comes before the values: a magic string, a version, and a Python dictionary as text.

use std::io::{self, Read};

use super::invalid;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers that are longer than 10,000 bytes.
const MAX_LEN: u32 = 1 << 16;

pub(super) struct Header {
    /// A byte order, a letter and a size, such as `<f4`.
    pub kind: String,
    pub is_fortran: bool,
    pub dims: Vec<usize>,
}

impl Header {
    pub fn read(reader: &mut dyn Read) -> io::Result<Self> {
        let mut start = Vec::new();
        reader.take(8).read_to_end(&mut start)?;
        let len_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => return Err(invalid(format!("unknown .npy version {major}.{minor}"))),
            _ if start.starts_with(b"PK") => return Err(invalid("this is an archive: open it as an `Npz`")),
            _ => return Err(invalid("not a .npy file: it does not start with \\x93NUMPY")),
        };
        let mut len = [0; 4];
        reader.read_exact(&mut len[..len_bytes])?;
        let len = u32::from_le_bytes(len);
        if len > MAX_LEN {
            return Err(invalid(format!("the header has {len} bytes, and the limit is {MAX_LEN}")));
        }
        let mut text = vec![0; len as usize];
        reader.read_exact(&mut text)?;
        let text = String::from_utf8_lossy(&text).replace('"', "'").replace(' ', "");
        if text.contains("'descr':[") {
            return Err(invalid("the array holds records with named fields; save each field as an array"));
        }
        Self::parse(&text).ok_or_else(|| invalid(format!("the header {:.200} cannot be read", text.trim())))
    }

    fn parse(text: &str) -> Option<Self> {
        let between = |before, after: &[char]| Some(text.split_once(before)?.1.split_once(after)?.0);
        let is_fortran = match between("'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        // Python 2 wrote an `L` after long integers.
        let dims =
            between("'shape':(", &[')'])?.split_terminator(',').map(|dim| dim.trim_end_matches('L').parse());
        let dims = dims.collect::<Result<_, _>>().ok()?;
        Some(Self { kind: between("'descr':'", &['\''])?.into(), is_fortran, dims })
    }
}

/// A header of version 1, padded as NumPy pads it so that the values are aligned.
pub(super) fn bytes(kind: &str, dims: &[usize]) -> Vec<u8> {
    let shape = dims.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if dims.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}{comma}), }}");
    let before = MAGIC.len() + 4;
    let width = (before + text.len() + 1).next_multiple_of(64) - before - 1;
    [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}
