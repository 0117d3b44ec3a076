// The 16-bit floats (array/half.rs). They only store numbers.
#pragma once
#include "common.cuh"

struct f16 {
    u16 bits;
};

// The difference between the exponent biases of f32 and f16, in an f32's exponent field.
constexpr u32 F16_REBIAS = (127 - 15) << 23;

// Exactly.
DEVICE f32 widened(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

DEVICE f32 widened(f16 x) {
    const u32 bits = x.bits & 0x7fffu;
    const u32 magnitude = bits < 0x400    ? __float_as_uint(f32(bits) * (1.0f / 16777216.0f))
                          : bits < 0x7c00 ? (bits << 13) + F16_REBIAS
                                          : 0x7f800000u | bits << 13;
    return __uint_as_float((x.bits & 0x8000u) << 16 | magnitude);
}

// Through f32, to the nearest even. A NaN stays one.
template <class Wide> DEVICE void assign(bf16& to, Wide x) { to.bits = u16(bf16_pair(f32(x), 0)); }

template <class Wide> DEVICE void assign(f16& to, Wide x) {
    const u32 sign = __float_as_uint(f32(x)) >> 16 & 0x8000, bits = __float_as_uint(f32(x)) & 0x7fffffff;
    const f32 size = __uint_as_float(bits);
    to.bits = sign | (size != size              ? 0x7e00
                      : size >= 65520.0f        ? 0x7c00
                      : size < 1.0f / 16384.0f ? __float_as_uint(size + 0.5f) - __float_as_uint(0.5f)
                                                : (bits - F16_REBIAS + 0xfff + (bits >> 13 & 1)) >> 13);
}
