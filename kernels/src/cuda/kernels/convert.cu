// Copies from elements of FROM to elements of T, converted as Rust's `as` does. A checked copy reports what T
// cannot hold.
#include "half.cuh"
#include "walk.cuh"

// Without loss: to f32, f64 or i64.
DEVICE f32 widened(f32 x) { return x; }
DEVICE f64 widened(f64 x) { return x; }
template <class Integer> DEVICE i64 widened(Integer n) { return n; }

// Integers wrap around, and floats saturate.
template <class Integer> DEVICE Integer to_integer(i64 n, Integer, Integer) { return Integer(n); }
template <class Integer, class Float> DEVICE Integer to_integer(Float x, Integer lowest, Integer highest) {
    return x != x ? 0 : x <= Float(lowest) ? lowest : x >= Float(highest) ? highest : Integer(x);
}

template <class Wide> DEVICE void assign(f32& to, Wide x) { to = f32(x); }
template <class Wide> DEVICE void assign(f64& to, Wide x) { to = f64(x); }
template <class Wide> DEVICE void assign(bool& to, Wide x) { to = x != 0; }
template <class Wide> DEVICE void assign(u8& to, Wide x) { to = to_integer<u8>(x, 0, 0xff); }
template <class Wide> DEVICE void assign(u32& to, Wide x) { to = to_integer<u32>(x, 0, 0xffffffff); }
template <class Wide> DEVICE void assign(i64& to, Wide x) { to = to_integer<i64>(x, i64(1ull << 63), ~0ull >> 1); }

// The twin of `DType::can_hold`. Only floats are ever checked against i64.
template <class To> DEVICE bool can_hold(To, f64) { return true; }
DEVICE bool can_hold(u8, f64 x) { return x > -1.0 && x < 256.0; }
DEVICE bool can_hold(u32, f64 x) { return x > -1.0 && x < 4294967296.0; }
DEVICE bool can_hold(i64, f64 x) { return x >= -9223372036854775808.0 && x < 9223372036854775808.0; }

DEVICE u64 bits_of(f64 x) {
    u64 bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

KERNEL convert(Walk walk, Operand out, Operand source, u32 is_checked, Fault* fault) {
    const auto converted = [=](ValueOf<FROM> x) {
        ValueOf<T> result;
        assign(result, widened(x));
        if (is_checked && !can_hold(result, f64(widened(x)))) report(fault, BAD_CAST, sizeof(T), bits_of(widened(x)));
        return result;
    };
    map<T>(walk, out, converted, Input<FROM>{source});
}
