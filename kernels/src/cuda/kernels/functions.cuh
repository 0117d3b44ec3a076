// What the formulas of ops/functions.rs call. V is f32 or f64, or i64 where a function takes integers.
#pragma once
#include "common.cuh"

constexpr f64 SQRT_HALF = 0.70710678118654752440;
constexpr f64 SQRT_2_OVER_PI = 0.79788456080286535588;
constexpr f64 GELU_CUBIC = 0.044715;

#ifndef OUT
#define OUT f32
#endif

// For a result of 8 bits, the hardware's approximations do. The exact ones would take longer than the memory.
template <class V> DEVICE V exponential(V x) { return sizeof(OUT) == 2 ? V(__expf(f32(x))) : exp(x); }
template <class V> DEVICE V reciprocal(V x) { return sizeof(OUT) == 2 ? V(__fdividef(1, f32(x))) : 1 / x; }

template <class V> DEVICE V sigmoid(V x) { return reciprocal(1 + exponential(-x)); }
template <class V> DEVICE V normal_cdf(V x) { return erfc(-x * V(SQRT_HALF)) / 2; }
template <class V> DEVICE V gelu_logit(V x) { return V(2 * SQRT_2_OVER_PI) * x * (1 + V(GELU_CUBIC) * x * x); }

// sigmoid(x) and sigmoid(-x) from one exponential.
template <class V> struct Sigmoids {
    V of_x, of_minus_x;

    DEVICE explicit Sigmoids(V x) {
        const V ratio = exponential(-fabs(x)), larger = reciprocal(1 + ratio), smaller = ratio * larger;
        of_x = x < 0 ? smaller : larger;
        of_minus_x = x < 0 ? larger : smaller;
    }

    DEVICE V derivative() const { return of_x * of_minus_x; }

    // The derivative of t * sigmoid(x(t)), where `rate` is t times that of x.
    DEVICE V gated_derivative(V rate) const { return of_x * (1 + rate * of_minus_x); }
};

template <class V> DEVICE V gelu_tanh_derivative(V at) {
    // It is flat past 100, where the cube may overflow. An infinity gives NaN, as in the definition.
    const V x = minimum(maximum(at, V(-100)), V(100)) + (at - at);
    return Sigmoids<V>(gelu_logit(x)).gated_derivative(V(2 * SQRT_2_OVER_PI) * x * (1 + V(3 * GELU_CUBIC) * x * x));
}

template <class V> DEVICE V plus(V a, V b) { return a + b; }
template <class V> DEVICE V minus(V a, V b) { return a - b; }
template <class V> DEVICE V times(V a, V b) { return a * b; }
template <class V> DEVICE V quotient(V a, V b, Fault*) { return a / b; }

// Integers wrap around.
DEVICE i64 plus(i64 a, i64 b) { return u64(a) + u64(b); }
DEVICE i64 minus(i64 a, i64 b) { return u64(a) - u64(b); }
DEVICE i64 times(i64 a, i64 b) { return u64(a) * u64(b); }

DEVICE i64 quotient(i64 a, i64 b, Fault* fault) {
    if (b == 0) report(fault, DIVISION_BY_ZERO, 0, 0);
    return b == 0 ? 0 : b == -1 ? i64(0 - u64(a)) : a / b;
}
