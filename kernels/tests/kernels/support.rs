//! The device under test, seeded cases, and plain arrays to compare with.

use omega_kernels::{Array, DType, Device, Element, Result, Scalar, bf16};
use std::fmt::Debug;
use std::sync::LazyLock;

pub const ALL_TYPES: [DType; 8] =
    [DType::F32, DType::F64, DType::Bf16, DType::U32, DType::I64, DType::U8, DType::Bool, DType::F16];

pub fn device() -> Device {
    static DEVICE: LazyLock<Result<Device>> =
        LazyLock::new(|| std::env::var("OMEGA_TEST_DEVICE").map_or(Ok(Device::CPU), |name| name.parse()));
    *DEVICE.as_ref().unwrap_or_else(|error| panic!("OMEGA_TEST_DEVICE is unusable: {error}"))
}

pub fn small() -> bool {
    std::env::var_os("OMEGA_TEST_SMALL").is_some_and(|value| value == "1")
}

/// `full`, or `reduced` for an emulator.
pub fn sized<T>(full: T, reduced: T) -> T {
    if small() { reduced } else { full }
}

/// A generator for each of `count` cases, or a quarter of them for an emulator.
pub fn cases(count: u64) -> impl Iterator<Item = Rng> {
    (0..sized(count, count.div_ceil(4))).map(Rng)
}

/// SplitMix64.
pub struct Rng(pub u64);

impl Rng {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.word() % end as u64) as usize
    }

    /// Both ends are included.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.below(high - low + 1)
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From -1 to 1, and exact in `f32`.
    pub fn real(&mut self) -> f64 {
        (self.word() >> 40) as f64 / f64::from(1 << 23) - 1.0
    }

    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..len).collect();
        (1..len).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }

    /// Sizes around the widths of vectors and tiles, with at most `limit` elements in all.
    pub fn dims(&mut self, rank: usize, limit: usize) -> Vec<usize> {
        let (mut dims, mut left) = (vec![1; rank], limit);
        for axis in self.permutation(rank) {
            let most = self.pick(&[1, 4, 4, 20, 20, 70, 300, 1500, limit]).min(left);
            let size = self.between(1, most);
            dims[axis] = if self.one_in(4) { 1 << size.ilog2() } else { size };
            left /= dims[axis];
        }
        dims
    }

    /// [`dims`](Self::dims) that are now and then large enough for several threads.
    pub fn shape(&mut self, rank: usize) -> Vec<usize> {
        if small() || !self.one_in(10) {
            return self.dims(rank, 2000);
        }
        let mut dims = self.dims(rank, 20_000);
        if rank > 0 {
            let factor = 40_000usize.div_ceil(dims.iter().product());
            dims[self.below(rank)] *= factor;
        }
        dims
    }

    /// Values from -1 to 1.
    pub fn plain(&mut self, dims: &[usize]) -> Plain {
        Plain::from_fn(dims, |_| self.real())
    }

    /// `f32` values from -1 to 1, and the same on the device in a random layout.
    pub fn array(&mut self, dims: &[usize]) -> (Plain, Array) {
        self.array_of(dims, DType::F32, Self::real)
    }

    /// Drawn values that `dtype` holds exactly, and the same on the device in a random layout, which may be a
    /// broadcast.
    pub fn array_of(
        &mut self,
        dims: &[usize],
        dtype: DType,
        mut draw: impl FnMut(&mut Self) -> f64,
    ) -> (Plain, Array) {
        let broadcast = self.one_in(5);
        let own: Vec<_> = dims.iter().map(|&dim| if broadcast && self.one_in(2) { 1 } else { dim }).collect();
        let plain = Plain::from_fn(&own, |_| stored_as(dtype, draw(self)));
        let array = self.view_of(&plain, dtype).broadcast_to(dims).unwrap();
        (plain.broadcast_to(dims), array)
    }

    /// The values on the device: contiguous, packed in another order, or cut out of a larger array.
    pub fn view_of(&mut self, plain: &Plain, dtype: DType) -> Array {
        let (rank, kind) = (plain.dims.len(), self.below(3));
        if kind == 0 || rank == 0 {
            return plain.to_array(dtype);
        }
        let order = if kind == 2 && self.one_in(2) { (0..rank).collect() } else { self.permutation(rank) };
        let axis = self.below(rank);
        let (start, step) = if kind == 2 { (self.between(1, 3), self.between(1, 2)) } else { (0, 1) };
        let mut whole = plain.dims.clone();
        whole[axis] = start + whole[axis] * step;
        let mut storage = Plain::full(&order.iter().map(|&axis| whole[axis]).collect::<Vec<_>>(), f64::NAN);
        let mut place = vec![0; rank];
        for_each_index(&plain.dims, |flat, index| {
            for (place, &from) in place.iter_mut().zip(&order) {
                *place = if from == axis { start + index[from] * step } else { index[from] };
            }
            *storage.at_mut(&place) = plain.values[flat];
        });
        let mut inverse = vec![0; rank];
        order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        storage.to_array(dtype).permute(&inverse).unwrap().slice(axis, start, plain.dims[axis], step).unwrap()
    }
}

/// Calls `visit` with each element's position in row-major order and its index.
pub fn for_each_index(dims: &[usize], mut visit: impl FnMut(usize, &[usize])) {
    let mut index = vec![0; dims.len()];
    for flat in 0..dims.iter().product() {
        visit(flat, &index);
        for axis in (0..dims.len()).rev() {
            index[axis] += 1;
            if index[axis] < dims[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}

/// `value` after Rust's `as` to the type and back.
pub fn stored_as(dtype: DType, value: f64) -> f64 {
    match dtype {
        DType::F32 => (value as f32).into(),
        DType::Bf16 => bf16::from_f32(value as f32).into(),
        DType::F16 => omega_kernels::f16::from_f32(value as f32).into(),
        DType::U32 => (value as u32).into(),
        DType::I64 => value as i64 as f64,
        DType::U8 => (value as u8).into(),
        DType::Bool => (value != 0.0).into(),
        _ => value,
    }
}

macro_rules! with_type {
    ($dtype:expr, $function:ident($argument:expr)) => {
        match $dtype {
            DType::F32 => $function::<f32>($argument),
            DType::F64 => $function::<f64>($argument),
            DType::Bf16 => $function::<bf16>($argument),
            DType::F16 => $function::<omega_kernels::f16>($argument),
            DType::U32 => $function::<u32>($argument),
            DType::I64 => $function::<i64>($argument),
            DType::U8 => $function::<u8>($argument),
            DType::Bool => $function::<bool>($argument),
            other => panic!("the tests do not know {other}"),
        }
    };
}

/// Values in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Plain {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
}

impl Plain {
    pub fn new(dims: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let plain = Self { dims: dims.to_vec(), values: values.into_iter().collect() };
        assert_eq!(plain.values.len(), dims.iter().product::<usize>());
        plain
    }

    pub fn full(dims: &[usize], value: f64) -> Self {
        Self { dims: dims.to_vec(), values: vec![value; dims.iter().product()] }
    }

    pub fn from_fn(dims: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut plain = Self::full(dims, 0.0);
        for_each_index(dims, |flat, index| plain.values[flat] = value(index));
        plain
    }

    pub fn of(array: &Array) -> Self {
        fn download<T: Element>(array: &Array) -> Vec<f64> {
            let widen = |value: T| f64::from_scalar(value.to_scalar());
            array.to_vec().unwrap().into_iter().map(widen).collect()
        }
        Self { dims: array.dims().to_vec(), values: with_type!(array.dtype(), download(array)) }
    }

    /// Contiguous on the device.
    pub fn to_array(&self, dtype: DType) -> Array {
        fn upload<T: Element>(plain: &Plain) -> Array {
            let values: Vec<_> =
                plain.values.iter().map(|&value| T::from_scalar(Scalar::Float(value))).collect();
            Array::from_slice(&values, &plain.dims, device()).unwrap()
        }
        with_type!(dtype, upload(self))
    }

    /// An axis of size 1 takes any position, and leading axes that this array lacks are ignored.
    pub fn position(&self, index: &[usize]) -> usize {
        let (mut flat, skipped) = (0, index.len() - self.dims.len());
        for (axis, &dim) in self.dims.iter().enumerate() {
            flat = flat * dim + if dim == 1 { 0 } else { index[skipped + axis] };
        }
        flat
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[self.position(index)]
    }

    pub fn at_mut(&mut self, index: &[usize]) -> &mut f64 {
        let flat = self.position(index);
        &mut self.values[flat]
    }

    pub fn broadcast_to(self, dims: &[usize]) -> Self {
        if self.dims == dims { self } else { Self::from_fn(dims, |index| self.at(index)) }
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.dims, self.values.iter().map(|&value| function(value)))
    }

    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::new(&self.dims, self.values.iter().zip(&other.values).map(|(&a, &b)| function(a, b)))
    }

    /// Replaces each line along `axis` by the `len` values that `function` makes of it.
    pub fn along(&self, axis: usize, len: usize, mut function: impl FnMut(&[f64]) -> Vec<f64>) -> Self {
        let (old, inner) = (self.dims[axis], self.dims[axis + 1..].iter().product::<usize>());
        let mut out = Self::full(&with_size(&self.dims, axis, len), 0.0);
        for outer in 0..self.dims[..axis].iter().product() {
            for i in 0..inner {
                let line: Vec<_> = (0..old).map(|j| self.values[(outer * old + j) * inner + i]).collect();
                for (j, value) in function(&line).into_iter().enumerate() {
                    out.values[(outer * len + j) * inner + i] = value;
                }
            }
        }
        out
    }
}

pub fn with_size(dims: &[usize], axis: usize, size: usize) -> Vec<usize> {
    let mut dims = dims.to_vec();
    dims[axis] = size;
    dims
}

/// Each element must be within `absolute + relative * |expected|`. NaN and infinities must match.
#[track_caller]
pub fn assert_within(actual: &Array, expected: &Plain, absolute: f64, relative: f64, case: impl Debug) {
    assert_eq!(actual.dims(), expected.dims, "{case:?}");
    for (i, (&actual, &wanted)) in Plain::of(actual).values.iter().zip(&expected.values).enumerate() {
        let close = wanted.is_finite() && (actual - wanted).abs() <= absolute + relative * wanted.abs();
        assert!(
            close || actual == wanted || actual.is_nan() && wanted.is_nan(),
            "{case:?}: element {i} of {:?} is {actual:e}, not {wanted:e}",
            expected.dims
        );
    }
}

/// Each element must be within `tolerance * (1 + |expected|)`.
#[track_caller]
pub fn assert_close(actual: &Array, expected: &Plain, tolerance: f64, case: impl Debug) {
    assert_within(actual, expected, tolerance, tolerance, case);
}

#[track_caller]
pub fn assert_same(actual: &Array, expected: &Plain, case: impl Debug) {
    assert_within(actual, expected, 0.0, 0.0, case);
}

/// The error may come from the op or, on a GPU, from the next wait for the device.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, text: &str) {
    let error = outcome.and_then(|_| device().synchronize()).expect_err(text).to_string();
    assert!(error.contains(text), "`{error}` does not say `{text}`");
}
