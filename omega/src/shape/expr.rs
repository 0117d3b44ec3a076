//! The size of an axis as a constant value, on which the compiler can do algebra.
//!
//! A constant cannot mention a generic parameter, so the macros check a generic network on an instance
//! whose parameters are *stand-ins*: numbers next to `usize::MAX`, which no real size can be.
//! [`DimExpr::of`] turns them back into symbols. A `_` is stood in for likewise.

use super::Text;

/// How many generic parameters, and how many `_` in one layer, have a stand-in of their own.
const STAND_INS: usize = 16;
const UNKNOWN: usize = usize::MAX;
const FIRST_HOLE: usize = UNKNOWN - STAND_INS;
const FIRST_SYMBOL: usize = FIRST_HOLE - STAND_INS;

#[derive(Clone, Copy)]
enum Kind {
    /// `scale / divisor`, times the symbols raised to `powers`, times the named axes.
    Product,
    One,
    /// Unknown here; it agrees with everything.
    Any,
    /// The n-th `_` of a layer.
    Hole(usize),
}

/// One axis, such as `64`, `Batch`, `4 * D` or `D / H`.
///
/// It is small and holds few strings, because the compiler validates every copy that a constant holds.
#[derive(Clone, Copy)]
pub struct DimExpr {
    kind: Kind,
    scale: usize,
    divisor: usize,
    powers: u128,
    name_count: usize,
    /// Of all the names, in order.
    name_hash: u64,
    /// The first two, for messages.
    names: Option<(&'static str, &'static str)>,
}

/// `powers` holds a byte per symbol, offset by this so that a power can be negative.
const POWER_ZERO: u128 = u128::from_ne_bytes([64; STAND_INS]);

const HASH_BASE: u64 = 0x0000_0100_0000_01b3;

impl DimExpr {
    /// The axis `One`.
    pub const ONE: Self = Self { kind: Kind::One, ..Self::UNIT };
    /// An axis of which nothing is known.
    pub const ANY: Self = Self { kind: Kind::Any, ..Self::UNIT };
    /// The stand-in for a size of which nothing is known.
    pub const UNKNOWN_SIZE: usize = UNKNOWN;
    const UNIT: Self = Self {
        kind: Kind::Product,
        scale: 1,
        divisor: 1,
        powers: POWER_ZERO,
        name_count: 0,
        name_hash: 0,
        names: None,
    };

    /// The stand-in for a network's n-th generic constant.
    pub const fn symbol(n: usize) -> usize {
        if n < STAND_INS { FIRST_SYMBOL + n } else { UNKNOWN }
    }

    /// The stand-in for a layer's n-th `_`.
    pub const fn hole(n: usize) -> usize {
        if n < STAND_INS { FIRST_HOLE + n } else { UNKNOWN }
    }

    /// A fixed size, or what a stand-in stands for.
    pub const fn of(size: usize) -> Self {
        match size {
            ..FIRST_SYMBOL => Self { scale: size, ..Self::UNIT },
            FIRST_SYMBOL..FIRST_HOLE => {
                Self { powers: POWER_ZERO + (1 << (8 * (size - FIRST_SYMBOL))), ..Self::UNIT }
            }
            FIRST_HOLE..UNKNOWN => Self { kind: Kind::Hole(size - FIRST_HOLE), ..Self::UNIT },
            _ => Self::ANY,
        }
    }

    /// A named axis.
    pub const fn named(name: &'static str) -> Self {
        let (mut name_hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, name.as_bytes());
        while let [byte, others @ ..] = rest {
            (name_hash, rest) = ((name_hash ^ *byte as u64).wrapping_mul(HASH_BASE), others);
        }
        Self { name_count: 1, name_hash, names: Some((name, "")), ..Self::UNIT }
    }

    /// Whether `size` is a real size rather than a stand-in.
    pub const fn is_real(size: usize) -> bool {
        size < FIRST_SYMBOL
    }

    /// The size, if it is a plain number.
    pub const fn fixed(&self) -> Option<usize> {
        let plain = self.is_known() && self.name_count == 0 && self.divisor == 1 && self.powers == POWER_ZERO;
        if plain { Some(self.scale) } else { None }
    }

    /// Whether this is neither [`DimExpr::ANY`] nor a `_`.
    pub const fn is_known(&self) -> bool {
        matches!(self.kind, Kind::Product | Kind::One)
    }

    /// Whether this is the axis `One`.
    pub const fn is_one(&self) -> bool {
        matches!(self.kind, Kind::One)
    }

    /// Whether the size is known only when the program runs.
    pub const fn is_named(&self) -> bool {
        self.name_count > 0
    }

    /// Which `_` this is.
    pub const fn hole_index(&self) -> Option<usize> {
        if let Kind::Hole(n) = self.kind { Some(n) } else { None }
    }

    /// The number in front of the symbols and names.
    pub const fn scale(&self) -> usize {
        self.scale
    }

    /// The number that the symbols and names are divided by.
    pub(super) const fn divisor(&self) -> usize {
        self.divisor
    }

    /// The same symbols and names, with no number in front.
    pub const fn unscaled(self) -> Self {
        Self { scale: 1, ..self }
    }

    /// How many named axes are multiplied in this one.
    pub(super) const fn name_count(&self) -> usize {
        self.name_count
    }

    /// The product of two sizes.
    pub const fn times(mut self, other: Self) -> Self {
        if !self.is_known() || !other.is_known() {
            return Self::ANY;
        }
        let Some(scale) = self.scale.checked_mul(other.scale) else { return Self::ANY };
        self.names = match (self.names, other.names) {
            (Some((first, _)), Some((second, _))) if self.name_count == 1 => Some((first, second)),
            (None, names) | (names, _) => names,
        };
        let shifted = self.name_hash.wrapping_mul(HASH_BASE.wrapping_pow(other.name_count as u32));
        self.name_hash = shifted.wrapping_add(other.name_hash);
        self.name_count += other.name_count;
        let divisor = self.divisor * other.divisor;
        let common = greatest_common_divisor(scale, divisor);
        let powers = self.powers + other.powers - POWER_ZERO;
        Self { kind: Kind::Product, scale: scale / common, divisor: divisor / common, powers, ..self }
    }

    /// The quotient of two sizes: rounded down for numbers, and taken to be exact for symbols.
    pub const fn over(self, other: Self) -> Self {
        if !other.is_known() || other.scale == 0 {
            return Self::ANY;
        }
        if other.is_named() {
            return Self::named("Dyn");
        }
        if let (Some(a), Some(b)) = (self.fixed(), other.fixed()) {
            return Self::of(a / b);
        }
        let powers = POWER_ZERO + POWER_ZERO - other.powers;
        self.times(Self { scale: other.divisor, divisor: other.scale, powers, ..other })
    }

    /// The size of two axes joined end to end, or `None` if they have different names.
    pub const fn plus(self, other: Self) -> Option<Self> {
        Some(match (self.is_named(), other.is_named()) {
            _ if !self.is_known() || !other.is_known() => Self::ANY,
            (true, true) if !self.same_names(&other) => return None,
            (true, false) => self,
            (false, true) => other,
            (true, true) if self.scale == 1 && other.scale == 1 => self,
            _ if self.unscaled().equals(&other.unscaled())
                || self.fixed().is_some() && other.fixed().is_some() =>
            {
                Self { kind: Kind::Product, scale: self.scale + other.scale, ..self }.times(Self::UNIT)
            }
            _ => Self::ANY,
        })
    }

    /// Whether both are known to be the same axis.
    pub const fn equals(&self, other: &Self) -> bool {
        matches!((self.kind, other.kind), (Kind::Product, Kind::Product) | (Kind::One, Kind::One))
            && self.scale == other.scale
            && self.divisor == other.divisor
            && self.powers == other.powers
            && self.same_names(other)
    }

    /// Whether the two can be the same axis.
    pub const fn agrees_with(&self, other: &Self) -> bool {
        !self.is_known() || !other.is_known() || self.equals(other)
    }

    pub(super) const fn same_names(&self, other: &Self) -> bool {
        self.name_count == other.name_count && self.name_hash == other.name_hash
    }

    const fn power(&self, symbol: usize) -> i32 {
        (self.powers >> (8 * symbol)) as u8 as i32 - 64
    }

    /// Appends the axis as `shape!` spells it. `symbols` names the generic constants.
    pub const fn write(&self, mut text: Text, symbols: &[&str]) -> Text {
        match self.kind {
            Kind::Product => {}
            Kind::One => return text.str("One"),
            Kind::Any | Kind::Hole(_) => return text.str("_"),
        }
        let (mut above, mut below) = (Text::EMPTY, Text::EMPTY);
        if self.scale != 1 {
            above = above.number(self.scale);
        }
        let mut i = 0;
        while i < symbols.len() && i < STAND_INS {
            let mut power = self.power(i);
            while power != 0 {
                if power > 0 {
                    above = with_factor(above, symbols[i]);
                } else {
                    below = below.str(" / ").str(symbols[i]);
                }
                power -= power.signum();
            }
            i += 1;
        }
        if let Some((first, second)) = self.names {
            above = with_factor(above, first);
            if self.name_count > 1 {
                above = with_factor(above, second).str(if self.name_count > 2 { " * .." } else { "" });
            }
        }
        text = text.str(if above.is_empty() { "1" } else { above.as_str() }).str(below.as_str());
        if self.divisor == 1 { text } else { text.str(" / ").number(self.divisor) }
    }

    /// Appends `axes`, with commas between them.
    pub const fn write_all(axes: &[Self], mut text: Text, symbols: &[&str]) -> Text {
        let mut i = 0;
        while i < axes.len() {
            text = axes[i].write(text.str(if i > 0 { ", " } else { "" }), symbols);
            i += 1;
        }
        text
    }
}

impl Text {
    /// Appends a shape in brackets.
    pub const fn shape(self, axes: &[DimExpr]) -> Self {
        DimExpr::write_all(axes, self.str("["), &[]).str("]")
    }
}

const fn with_factor(product: Text, factor: &str) -> Text {
    product.str(if product.is_empty() { "" } else { " * " }).str(factor)
}

const fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const D: DimExpr = DimExpr::of(DimExpr::symbol(0));
    const H: DimExpr = DimExpr::of(DimExpr::symbol(1));

    fn spelled(expr: DimExpr) -> String {
        expr.write(Text::EMPTY, &["D", "H"]).as_str().to_owned()
    }

    #[test]
    fn symbols_follow_the_rules_of_algebra() {
        assert!(D.over(H).times(H).equals(&D));
        assert!(DimExpr::of(4).times(D).over(DimExpr::of(2)).equals(&D.plus(D).unwrap()));
        assert!(!D.agrees_with(&H) && !D.agrees_with(&DimExpr::of(64)));
        assert!(!D.plus(H).unwrap().is_known());
        assert_eq!(DimExpr::of(30).over(DimExpr::of(4)).fixed(), Some(7));
    }

    #[test]
    fn a_name_absorbs_what_is_joined_to_it() {
        let seq = DimExpr::named("Seq");
        assert!(seq.plus(seq).unwrap().equals(&seq) && DimExpr::of(1).plus(seq).unwrap().equals(&seq));
        assert!(seq.plus(DimExpr::named("Batch")).is_none());
    }

    #[test]
    fn products_of_names_depend_on_their_order_but_not_their_grouping() {
        let [a, b, c] = ["Batch", "Height", "Width"].map(DimExpr::named);
        assert!(a.times(b).times(c).equals(&a.times(b.times(c))));
        assert!(!a.times(b).times(c).equals(&a.times(c).times(b)));
        assert_eq!(spelled(a.times(b.times(c))), "Batch * Height * ..");
    }

    #[test]
    fn forms_print_as_they_are_written() {
        assert_eq!(spelled(DimExpr::of(4).times(D).over(H)), "4 * D / H");
        assert_eq!(spelled(D.over(DimExpr::of(2))), "D / 2");
        assert_eq!(spelled(DimExpr::named("Batch").times(DimExpr::named("Seq"))), "Batch * Seq");
        assert_eq!([DimExpr::of(1), DimExpr::of(150_000), DimExpr::ONE].map(spelled), ["1", "150000", "One"]);
    }
}
