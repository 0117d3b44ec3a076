//! Floats of 16 bits and fewer, which files hold but tensors do not.

/// The number that two little-endian bytes hold.
pub(crate) fn widen(bytes: [u8; 2]) -> f32 {
    let bits = u32::from(u16::from_le_bytes(bytes));
    let size = match bits & 0x7FFF {
        subnormal @ ..0x400 => subnormal as f32 / (1 << 24) as f32,
        not_finite @ 0x7C00.. => f32::from_bits(0xFF << 23 | not_finite << 13),
        normal => f32::from_bits((normal << 13) + ((127 - 15) << 23)),
    };
    if bits >> 15 == 0 { size } else { -size }
}

/// A float of `bits` bits in all, `fraction` of them after the point, read as if every pattern were a number.
pub(super) fn small_float(code: u8, bits: u8, fraction: u8, bias: i32) -> f32 {
    let magnitude = code & ((1 << (bits - 1)) - 1);
    let (exponent, digits) = (i32::from(magnitude >> fraction), magnitude & ((1 << fraction) - 1));
    let whole = f32::from(digits | u8::from(exponent > 0) << fraction);
    let size = whole * 2f32.powi(exponent.max(1) - bias - i32::from(fraction));
    if code == magnitude { size } else { -size }
}

#[test]
fn each_kind_of_value() {
    let cases = [
        (0x0001, 5.960_464_5e-8),
        (0x3C00, 1.0),
        (0xC100, -2.5),
        (0x7BFF, 65504.0),
        (0xFC00, f32::NEG_INFINITY),
    ];
    for (bits, value) in cases {
        assert_eq!(widen(u16::to_le_bytes(bits)), value);
    }
    assert!(widen([1, 0x7C]).is_nan());
}
