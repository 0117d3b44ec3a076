//! Flags that are counts.

use std::ops::RangeInclusive;

use clap::builder::RangedU64ValueParser;

/// Parses a `usize` and refuses one outside `range`.
pub fn count_in(range: RangeInclusive<u64>) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(range)
}
