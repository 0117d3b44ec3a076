//! An axis: its range, and round numbers along it.

/// The share of the data's range that is left free at each end.
const MARGIN: f64 = 0.04;
/// Values are drawn as if no larger than this, so that the differences between them stay finite.
const LARGEST: f64 = 1e300;

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    /// The ends, as powers of ten on a logarithmic axis.
    low: f64,
    high: f64,
    is_log: bool,
    /// Whether it counts something, such as steps.
    is_whole: bool,
}

impl Axis {
    pub fn can_show(value: f64, is_log: bool) -> bool {
        value.is_finite() && (!is_log || value > 0.0)
    }

    pub fn around(values: impl Iterator<Item = f64>, is_log: bool) -> Self {
        let mut axis = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, is_log, is_whole: !is_log };
        for value in values {
            let at = axis.scaled(value);
            (axis.low, axis.high) = (axis.low.min(at), axis.high.max(at));
            axis.is_whole &= value.fract() == 0.0;
        }
        if axis.low > axis.high {
            (axis.low, axis.high, axis.is_whole) = (0.0, 1.0, false);
        }
        let (span, size) = (axis.high - axis.low, axis.low.abs().max(axis.high.abs()));
        let margin = if span > (size * 1e-12).max(LARGEST.recip()) {
            span * MARGIN
        } else if is_log || size < LARGEST.recip() {
            1.0
        } else {
            (size * 0.1).max(f64::from(axis.is_whole))
        };
        Self { low: axis.low - margin, high: axis.high + margin, ..axis }
    }

    fn scaled(&self, value: f64) -> f64 {
        if self.is_log {
            value.clamp(LARGEST.recip(), LARGEST).log10()
        } else {
            value.clamp(-LARGEST, LARGEST)
        }
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> Option<f64> {
        Self::can_show(value, self.is_log).then(|| (self.scaled(value) - self.low) / (self.high - self.low))
    }

    pub fn value_at(&self, share: f64) -> f64 {
        let scaled = self.low + share * (self.high - self.low);
        if self.is_log { 10f64.powf(scaled.clamp(-307.0, 308.0)) } else { scaled }
    }

    /// About `count` round values, as their shares of the axis and their labels.
    pub fn ticks(&self, count: usize) -> Vec<(f64, String)> {
        let is_wide_log = self.is_log && self.high - self.low >= 1.0;
        let ticks = if is_wide_log { self.powers(count) } else { self.multiples(count) };
        let placed = ticks.into_iter().filter_map(|(value, label)| Some((self.share(value)?, label)));
        placed.filter(|(share, _)| (0.0..=1.0).contains(share)).collect()
    }

    fn powers(&self, count: usize) -> Vec<(f64, String)> {
        let decades = self.high - self.low;
        let every = (decades / (count + 2) as f64).ceil() as i32;
        let digits: &[u8] = if decades < 2.7 { &[1, 2, 5] } else { &[1] };
        let is_plain = self.low > -4.5 && self.high < 6.0;
        let powers = ((self.low.floor() as i32).max(-300)..=(self.high as i32).min(300))
            .filter(|power| power % every == 0);
        let tick = |digit: u8, power: i32| {
            let value = f64::from(digit) * 10f64.powi(power);
            (value, if is_plain { plain(value, power) } else { format!("{digit}e{power}") })
        };
        powers.flat_map(|power| digits.iter().map(move |&digit| tick(digit, power))).collect()
    }

    fn multiples(&self, count: usize) -> Vec<(f64, String)> {
        let (low, high) = (self.value_at(0.0), self.value_at(1.0));
        let rough = ((high - low) / count as f64).max(f64::from(self.is_whole));
        let (digit, power) = match (rough / 10f64.powf(rough.log10().floor()), rough.log10().floor() as i32) {
            (..1.5, power) => (1.0, power),
            (..3.2, power) => (2.0, power),
            (..7.1, power) => (5.0, power),
            (_, power) => (1.0, power + 1),
        };
        let step = digit * 10f64.powi(power);
        let size = low.abs().max(high.abs());
        let tick = |multiple: i64| {
            let value = multiple as f64 * step;
            if multiple == 0 {
                (value, "0".into())
            } else if (1e-4..1e7).contains(&size) {
                (value, plain(value, power))
            } else {
                let decimals = ((value.abs().log10() + 1e-9).floor() as i32 - power).max(0) as usize;
                (value, format!("{value:.decimals$e}"))
            }
        };
        ((low / step).ceil() as i64..=(high / step).floor() as i64).take(4 * count).map(tick).collect()
    }
}

/// `value` with the digits down to this power of ten.
fn plain(value: f64, power: i32) -> String {
    if value >= 1e4 && power >= 0 {
        return crate::report::text::grouped(value.round() as u64);
    }
    format!("{value:.*}", (-power).max(0) as usize)
}
