// Reductions and running sums along the middle axis of `[outer, len, inner]` of T.
#include "common.cuh"

#ifdef COMBINE
// COMBINE is Sum, Max or Min, and a thread takes WIDTH neighbours of the inner axis. `reduce` reads FROM.

constexpr u32 THREADS = 256;

// A block's x runs over the inner axis, its y over one chunk of the middle axis and its z over the outer.
// Every chunk has a value for each y, so no reduction needs an identity.
struct Shape {
    u64 outer, len, inner;
    u32 tiles, chunks;
};

struct Values {
    Pack<T, WIDTH> values;

    DEVICE void add(const Values& other) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) values[i] = COMBINE()(values[i], other.values[i]);
    }
};

DEVICE bool beats(T a, T b, Max) { return a > b; }
DEVICE bool beats(T a, T b, Min) { return a < b; }
DEVICE bool beats(T, T, Sum) { return false; }

struct Extreme {
    T value;
    u32 position;

    DEVICE void add(const Extreme& other) {
        const bool is_nan = value != value, other_is_nan = other.value != other.value;
        const bool tie = value == other.value || (is_nan && other_is_nan);
        if (tie ? other.position < position : other_is_nan || beats(other.value, value, COMBINE())) *this = other;
    }
};

// `read(offset, along)` gives a state, and `write(offset, state)` stores one into `[outer, chunks, inner]`.
template <class State, class Read, class Write> DEVICE void reduce_chunk(Shape shape, Read read, Write write) {
    __shared__ State states[THREADS];
    const u32 tile = blockIdx.x % shape.tiles, chunk = blockIdx.x / shape.tiles % shape.chunks;
    const u64 outer = u64(blockIdx.x / shape.tiles / shape.chunks) * blockDim.z + threadIdx.z;
    const u64 inner = (u64(tile) * blockDim.x + threadIdx.x) * WIDTH;
    const u32 self = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const bool inside = outer < shape.outer && inner < shape.inner;

    if (inside) {
        const u64 base = outer * shape.len * shape.inner + inner;
        const u64 first = shape.len * chunk / shape.chunks + threadIdx.y;
        const u32 turns = u32(shape.len * (chunk + 1) / shape.chunks - first + blockDim.y - 1) / blockDim.y;
        State state = read(base + first * shape.inner, first);
#pragma unroll 8
        for (u32 turn = 1; turn < turns; turn++) {
            const u64 along = first + turn * blockDim.y;
            state.add(read(base + along * shape.inner, along));
        }
        states[self] = state;
    }
    for (u32 half = blockDim.y / 2; half > 0; half /= 2) {
        __syncthreads();
        if (inside && threadIdx.y < half) states[self].add(states[self + half * blockDim.x]);
    }
    if (inside && threadIdx.y == 0) write((outer * shape.chunks + chunk) * shape.inner + inner, states[self]);
}

KERNEL __launch_bounds__(THREADS) reduce(T* __restrict__ out, const FROM* __restrict__ x, Shape shape, u64 divisor) {
    const auto read = [=](u64 offset, u64) { return Values{load_values<WIDTH>(x + offset)}; };
    reduce_chunk<Values>(shape, read, [=](u64 offset, Values total) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) total.values[i] /= T(divisor);
        store(out + offset, total.values);
    });
}

#if WIDTH == 1
// `earlier` holds the positions that an earlier pass found for `x`, and is null in the first.
KERNEL __launch_bounds__(THREADS) find_extreme(u32* positions, T* values, const T* x, const u32* earlier, Shape shape) {
    const auto read = [=](u64 offset, u64 along) { return Extreme{x[offset], earlier ? earlier[offset] : u32(along)}; };
    reduce_chunk<Extreme>(shape, read, [=](u64 offset, Extreme best) {
        positions[offset] = best.position;
        values[offset] = best.value;
    });
}
#endif

#else

// Running sums of f32 are kept in f64, since each rounding would stay in all that follow.
template <class V> DEVICE V widened(V x) { return x; }
DEVICE f64 widened(f32 x) { return x; }

// A thread sums one chunk. It writes the running sums to `out` or the total to `totals`, whichever is not
// null, and starts from the running sum of the totals in `before`, if any.
KERNEL sum_chunks(T* out, T* totals, const T* x, const T* before, u64 count, u64 len, u64 inner, u64 chunk_len) {
    const u64 index = global_thread();
    if (index >= count) return;
    const Cell chunk = cell_at(index, (len + chunk_len - 1) / chunk_len, inner);
    auto sum = widened(before && chunk.along > 0 ? before[index - inner] : T(0));
    for (u64 along = chunk.along * chunk_len; along < min(len, (chunk.along + 1) * chunk_len); along++) {
        const u64 offset = (chunk.outer * len + along) * inner + chunk.inner;
        sum = Sum()(sum, widened(x[offset]));
        if (out) out[offset] = sum;
    }
    if (totals) totals[index] = sum;
}

#endif
