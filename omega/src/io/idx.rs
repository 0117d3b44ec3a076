//! The IDX format of MNIST and its relatives: two zero bytes, a type, a rank, and then the sizes and the
//! values, all big-endian.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::{DynTensor, Element, Error, Result, Shape, Tensor};

/// Reads an IDX file, plain or gzipped, that must hold this shape and type.
///
/// ```no_run
/// use omega::{Batch, io::read_idx, shape};
///
/// let images = read_idx::<shape![Batch, 28, 28], u8>("train-images-idx3-ubyte.gz")?;
/// # Ok::<(), omega::Error>(())
/// ```
pub fn read_idx<S: Shape, E: Element>(path: impl AsRef<Path>) -> Result<Tensor<S, E>> {
    read_idx_dyn(&path)?.into_typed().map_err(|error| Error::format(path.as_ref(), error.to_string()))
}

/// Reads an IDX file, plain or gzipped, of any shape and type. Signed integers are widened to `i64`.
pub fn read_idx_dyn(path: impl AsRef<Path>) -> Result<DynTensor> {
    let path = path.as_ref();
    read(path).map_err(|problem| match problem {
        Problem::Content(text) => Error::format(path, text),
        Problem::Io(cause) => match cause.kind() {
            io::ErrorKind::UnexpectedEof => Error::format(path, "the file is cut off"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                Error::format(path, format!("the file is damaged: {cause}"))
            }
            _ => Error::io(path, cause),
        },
    })
}

enum Problem {
    Io(io::Error),
    Content(String),
}

impl From<io::Error> for Problem {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

type Decode = fn(Vec<u8>, &[usize]) -> Result<DynTensor>;

struct Header {
    dims: Vec<usize>,
    value_size: u64,
    decode: Decode,
}

fn decode<const SIZE: usize, E: Element>(
    bytes: &[u8],
    dims: &[usize],
    value: fn([u8; SIZE]) -> E,
) -> Result<DynTensor> {
    DynTensor::from_vec(bytes.as_chunks().0.iter().map(|&chunk| value(chunk)).collect(), dims)
}

/// The header, and a reader that stands at the first value.
fn open(path: &Path) -> Result<(Header, Box<dyn Read>), Problem> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let mut reader: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let magic = word()?;
    let (value_size, decode): (u64, Decode) = match magic {
        [0, 0, 0x08, _] => (1, DynTensor::from_vec),
        [0, 0, 0x09, _] => {
            (1, |bytes, dims| decode(&bytes, dims, |value| i64::from(i8::from_be_bytes(value))))
        }
        [0, 0, 0x0b, _] => {
            (2, |bytes, dims| decode(&bytes, dims, |value| i64::from(i16::from_be_bytes(value))))
        }
        [0, 0, 0x0c, _] => {
            (4, |bytes, dims| decode(&bytes, dims, |value| i64::from(i32::from_be_bytes(value))))
        }
        [0, 0, 0x0d, _] => (4, |bytes, dims| decode(&bytes, dims, f32::from_be_bytes)),
        [0, 0, 0x0e, _] => (8, |bytes, dims| decode(&bytes, dims, f64::from_be_bytes)),
        _ => {
            let expected = "two zero bytes and a type from 08 to 0e";
            return Err(Problem::Content(format!(
                "not an IDX file: it starts with {magic:02x?}, not with {expected}"
            )));
        }
    };
    let dims = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<io::Result<_>>()?;
    Ok((Header { dims, value_size, decode }, reader))
}

fn read(path: &Path) -> Result<DynTensor, Problem> {
    // The values are counted before memory is allocated for them, since only unpacking tells a gzip's length.
    let (Header { dims, value_size, decode }, values) = open(path)?;
    let claimed = dims.iter().fold(value_size, |bytes, &dim| bytes.saturating_mul(dim as u64));
    let held = io::copy(&mut values.take(claimed.saturating_add(1)), &mut io::sink())?;
    if held != claimed {
        let found = if held < claimed { format!("is cut off after {held}") } else { "holds more".into() };
        return Err(Problem::Content(format!(
            "the header claims {dims:?}, which takes {claimed} bytes, but the file {found}"
        )));
    }
    let mut bytes = Vec::new();
    open(path)?.1.take(claimed).read_to_end(&mut bytes)?;
    decode(bytes, &dims).map_err(|error| Problem::Content(error.to_string()))
}
