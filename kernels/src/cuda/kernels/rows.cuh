// Shared by the kernels that stream rows of floats. VECTOR is 4 or 8 where sizes and addresses allow, and else 1.
#pragma once
#include "common.cuh"

constexpr int V = VECTOR;
using Floats = Pack<float, V>;

constexpr float LOWEST_FLOAT = -3.402823466e38f;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// Hides how an offset came about. The compiler would otherwise keep a pointer in registers for each array and each
// unrolled step of a loop.
DEVICE i64 opaque(i64 offset) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(offset));
#endif
    return offset;
}

DEVICE Floats load_or(const float* optional, i64 at, float absent) {
    return optional ? load<V>(optional + at) : splat<V>(absent);
}

// A read that tells the cache to evict these bytes first.
template <class Type> DEVICE Stored<Type, V> load_last_time(const Type* from) {
#if defined(__CUDA_ARCH__) && VECTOR == 4
    Stored<Type, V> values;
    if constexpr (sizeof values == 16) {
        const uint4 words = __ldcs(reinterpret_cast<const uint4*>(from));
        memcpy(&values, &words, 16);
    } else {
        const uint2 words = __ldcs(reinterpret_cast<const uint2*>(from));
        memcpy(&values, &words, 8);
    }
    return values;
#else
    return load_values<V>(from);
#endif
}

template <class Type> DEVICE void store_whole(Type* to, Floats floats) { store_values(to, floats); }

// A team is the threads of one `threadIdx.y`, which share a row. Its size is a power of two, and the block
// has whole warps. Every thread of the block must call this, and each gets its own team's result.
template <class Combine> DEVICE float across_team(float value, Combine combine) {
    EACH(step, 5) {
        if ((1u << step) < blockDim.x) value = combine(value, __shfl_xor_sync(ALL_LANES, value, 1 << step));
    }
    if (blockDim.x <= 32) return value;
    __shared__ float of_warp[32];
    u32 warps = blockDim.x / 32, first = threadIdx.y * warps;
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[first + threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[first];
    for (u32 warp = 1; warp < warps; warp++) value = combine(value, of_warp[first + warp]);
    return value;
}

DEVICE float team_sum(float value) { return across_team(value, Sum()); }
DEVICE float team_max(float value) { return across_team(value, Max()); }

// Sums over `threadIdx.y` in a fixed order, for blocks of at most THREADS. The result is for `threadIdx.y == 0`.
template <int THREADS, class Value> DEVICE Value sum_down_block(Value value) {
    __shared__ Value values[THREADS];
    Value* mine = values + threadIdx.y * blockDim.x + threadIdx.x;
    __syncthreads();
    *mine = value;
    for (u32 left = blockDim.y; left > 1;) {
        u32 kept = (left + 1) / 2;
        __syncthreads();
        if (threadIdx.y + kept < left) *mine = value += mine[kept * blockDim.x];
        left = kept;
    }
    return value;
}

// Two sums that travel together.
template <class Value> struct alignas(2 * sizeof(Value)) Sums {
    Value first, second;
    DEVICE Sums& operator+=(const Sums& other) {
        first += other.first, second += other.second;
        return *this;
    }
};

constexpr int TOTAL_THREADS = 512;

// The second stage of a sum over rows: adds up one column of `[count, columns]` partial sums.
template <class Type> DEVICE ValueOf<Type> column_total(const Type* partials, int count, i64 columns, i64 column) {
    ValueOf<Type> total = {};
    if (column < columns) {
#pragma unroll 4
        for (int i = threadIdx.y; i < count; i += blockDim.y) total += load_value(partials + i * columns + column);
    }
    return sum_down_block<TOTAL_THREADS>(total);
}
