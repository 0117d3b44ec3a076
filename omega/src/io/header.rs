//! The JSON header of a safetensors file.
//!
//! The `safetensors` crate would parse it, but with its dependencies it adds an eighth to the core's build time.
//! The tests check omega's files against that crate.

use serde_json::Value;

use crate::sort::DynSort;

/// The key of the one entry that is no tensor.
pub(super) const METADATA: &str = "__metadata__";

macro_rules! dtypes {
    ($($name:ident $bits:literal),+) => {
        /// An element type as the format spells it, in order of alignment.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        pub(crate) enum Dtype {
            $($name),+
        }

        /// Each type with its name and its size in bits.
        const DTYPES: &[(Dtype, &str, usize)] = &[$((Dtype::$name, stringify!($name), $bits)),+];
    };
}
dtypes! {
    BOOL 8, F4 4, F6_E2M3 6, F6_E3M2 6, U8 8, I8 8, F8_E5M2 8, F8_E4M3 8, F8_E8M0 8, F8_E4M3FNUZ 8, F8_E5M2FNUZ 8,
    I16 16, U16 16, F16 16, BF16 16, I32 32, U32 32, F32 32, C64 64, F64 64, I64 64, U64 64
}

impl Dtype {
    pub fn bits(self) -> usize {
        DTYPES[self as usize].2
    }
}

/// One tensor's entry.
pub(crate) struct TensorInfo {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Where its bytes start and end, counted from the end of the header.
    pub data_offsets: (usize, usize),
}

pub(crate) struct Header {
    /// In the order of their data, which has no gaps.
    pub tensors: Vec<TensorInfo>,
    /// An object of strings, or null.
    pub metadata: Value,
}

impl Header {
    /// Parses a header, and checks its shapes against its offsets.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let json = str::from_utf8(json).map_err(|error| error.to_string())?;
        let Value::Object(entries) = json.parse::<Value>().map_err(|error| error.to_string())? else {
            return Err("the header is no JSON object".into());
        };
        let mut header = Self { tensors: Vec::new(), metadata: Value::Null };
        for (name, entry) in entries {
            if name == METADATA {
                header.metadata = entry;
            } else {
                let info =
                    TensorInfo::parse(&name, &entry).map_err(|problem| format!("`{name}` {problem}"))?;
                header.tensors.push(info);
            }
        }
        header.tensors.dyn_sort_by_key(|info| info.data_offsets);
        let mut end = 0;
        for info in &header.tensors {
            if info.data_offsets.0 != end {
                return Err(format!("`{}` has the offset {}, and not {end}", info.name, info.data_offsets.0));
            }
            end = info.data_offsets.1;
        }
        Ok(header)
    }

    /// How many bytes follow the header.
    pub fn data_len(&self) -> usize {
        self.tensors.last().map_or(0, |info| info.data_offsets.1)
    }

    /// The start of a file: the header's length, and the header with spaces that align the data.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut entries = Vec::new();
        if !self.metadata.is_null() {
            entries.push(format!(r#""{METADATA}":{}"#, self.metadata));
        }
        for TensorInfo { name, dtype, shape, data_offsets: (start, end) } in &self.tensors {
            let (name, shape) = (Value::from(name.as_str()), Value::from(shape.as_slice()));
            entries.push(format!(
                r#"{name}:{{"dtype":"{dtype:?}","shape":{shape},"data_offsets":[{start},{end}]}}"#
            ));
        }
        let mut json = format!("{{{}}}", entries.join(",")).into_bytes();
        json.resize(json.len().next_multiple_of(8), b' ');
        [&(json.len() as u64).to_le_bytes()[..], &json].concat()
    }
}

impl TensorInfo {
    fn parse(name: &str, entry: &Value) -> Result<Self, String> {
        let Some(&(dtype, _, bits)) = DTYPES.iter().find(|(_, known, _)| entry["dtype"] == *known) else {
            return Err(format!("has the unknown dtype {}", entry["dtype"]));
        };
        let (Some(shape), Some(&[start, end])) =
            (sizes(&entry["shape"]), sizes(&entry["data_offsets"]).as_deref())
        else {
            return Err("needs a `shape` and two `data_offsets`, as lists of whole numbers".into());
        };
        let len = shape.iter().copied().chain([bits]).try_fold(1, usize::checked_mul);
        if len.is_none_or(|bits| bits % 8 != 0 || end.checked_sub(start) != Some(bits / 8)) {
            return Err(format!(
                "is {shape:?} of {dtype:?}, which does not fit the offsets {start} and {end}"
            ));
        }
        Ok(Self { name: name.into(), dtype, shape, data_offsets: (start, end) })
    }
}

fn sizes(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(|size| size.as_u64()?.try_into().ok()).collect()
}
