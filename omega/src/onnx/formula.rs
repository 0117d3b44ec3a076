//! Finding how a number follows from sizes, given its value and theirs in each trace.

use super::steps::steady;

/// The most sizes in one product.
const MOST_FACTORS: usize = 4;

/// The largest divisor that a rounded quotient is sought for.
const LARGEST_DIVISOR: i64 = 64;

#[derive(Debug, PartialEq)]
pub(super) enum Formula {
    Number(i64),
    /// One of the sizes on offer, by its position.
    Size(usize),
    /// One of ONNX's operators on two integers.
    Apply(&'static str, Box<[Formula; 2]>),
}

impl Formula {
    fn apply(self, operator: &'static str, other: Self) -> Self {
        match (operator, other) {
            ("Add", Self::Number(0)) | ("Mul" | "Div", Self::Number(1)) => self,
            (_, other) => Self::Apply(operator, Box::new([self, other])),
        }
    }

    fn by(self, operator: &'static str, number: i64) -> Self {
        self.apply(operator, Self::Number(number))
    }

    /// The simplest formula that gives `wanted` in every trace. Among equals, it takes the earlier of `sizes`.
    pub fn find(wanted: &[i64], sizes: &[&[i64]]) -> Option<Self> {
        if let Some(number) = steady(wanted) {
            return Some(Self::Number(number));
        }
        let scaled =
            |count| choices(sizes.len(), count).into_iter().find_map(|chosen| line(wanted, sizes, &chosen));
        (sizes.iter().position(|&size| size == wanted).map(Self::Size))
            .or_else(|| scaled(1))
            .or_else(|| sum(wanted, sizes))
            .or_else(|| (2..=MOST_FACTORS).find_map(scaled))
            .or_else(|| (0..sizes.len()).find_map(|at| quotient(wanted, sizes, at)))
    }
}

/// Every way to take `count` of `0..len`, with repeats and in no order.
fn choices(len: usize, count: usize) -> Vec<Vec<usize>> {
    let extend = |chosen: Vec<usize>| {
        (chosen.last().copied().unwrap_or(0)..len).map(move |next| [&chosen[..], &[next]].concat())
    };
    (0..count).fold(vec![Vec::new()], |all, _| all.into_iter().flat_map(extend).collect())
}

/// `(product * factor + offset) / divisor`, with no remainder.
fn line(wanted: &[i64], sizes: &[&[i64]], chosen: &[usize]) -> Option<Formula> {
    let product =
        |trace: usize| chosen.iter().try_fold(1i64, |product, &at| product.checked_mul(sizes[at][trace]));
    let xs = (0..wanted.len()).map(|trace| product(trace).map(i128::from)).collect::<Option<Vec<_>>>()?;
    let ys: Vec<_> = wanted.iter().map(|&y| i128::from(y)).collect();
    let other = xs.iter().position(|&x| x != xs[0])?;
    // Any two points lie on a line.
    xs.iter().find(|&&x| x != xs[0] && x != xs[other])?;
    let (rise, run) = (ys[other] - ys[0], xs[other] - xs[0]);
    let common = common_divisor(rise.abs(), run.abs()) * run.signum();
    let (factor, divisor) = (rise / common, run / common);
    let offset = ys[0] * divisor - xs[0] * factor;
    if xs.iter().zip(&ys).any(|(x, y)| x * factor + offset != y * divisor) {
        return None;
    }
    let product =
        chosen.iter().map(|&at| Formula::Size(at)).reduce(|product, size| product.apply("Mul", size))?;
    let [factor, offset, divisor] = [factor, offset, divisor].map(|number| i64::try_from(number).ok());
    Some(product.by("Mul", factor?).by("Add", offset?).by("Div", divisor?))
}

fn common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// `first + second + offset`, or `first - second + offset`.
fn sum(wanted: &[i64], sizes: &[&[i64]]) -> Option<Formula> {
    let mut pairs = (0..sizes.len()).flat_map(|first| (0..sizes.len()).map(move |second| (first, second)));
    pairs.find_map(|(first, second)| {
        [("Add", 1), ("Sub", -1)].into_iter().find_map(|(operator, sign)| {
            let offset = rest(wanted, |trace| sizes[first][trace] + sign * sizes[second][trace])?;
            Some(Formula::Size(first).apply(operator, Formula::Size(second)).by("Add", offset))
        })
    })
}

/// `(size + shift) / divisor + offset`, rounded down, if the traces leave only one such.
fn quotient(wanted: &[i64], sizes: &[&[i64]], at: usize) -> Option<Formula> {
    let all = (2..=LARGEST_DIVISOR).flat_map(|divisor| (0..divisor).map(move |shift| (shift, divisor)));
    let mut fitting = all.filter_map(|(shift, divisor)| {
        let offset = rest(wanted, |trace| (sizes[at][trace] + shift) / divisor)?;
        Some(Formula::Size(at).by("Add", shift).by("Div", divisor).by("Add", offset))
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

/// What `part` leaves of `wanted`, if that is the same in every trace.
fn rest(wanted: &[i64], part: impl Fn(usize) -> i64) -> Option<i64> {
    steady(&wanted.iter().enumerate().map(|(trace, y)| y.wrapping_sub(part(trace))).collect::<Vec<_>>())
}
