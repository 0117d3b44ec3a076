// What every kernel may use. NVRTC comes without headers, and so does this.
#pragma once

// The element types, under their Rust names. A Rust `usize` arrives as `u64`.
using f32 = float;
using f64 = double;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE float infinity() { return __int_as_float(0x7f800000); }
DEVICE float not_a_number() { return __int_as_float(0x7fc00000); }

// The thread's place in, and the size of, a grid that runs along x.
DEVICE u64 global_thread() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE u64 global_threads() { return u64(gridDim.x) * blockDim.x; }

// Unlike `fminf` and `fmaxf`, these let a NaN through.
template <class V> DEVICE V minimum(V a, V b) { return a < b || a != a ? a : b; }
template <class V> DEVICE V maximum(V a, V b) { return a > b || a != a ? a : b; }

// ---- Several values in one load or store

// N neighbours. Their address must be a multiple of their joint size, or of 16 if that is less.
template <class V, int N> struct alignas(sizeof(V) * N < 16 ? sizeof(V) * N : 16) Pack {
    V values[N];
    DEVICE V& operator[](int i) { return values[i]; }
    DEVICE const V& operator[](int i) const { return values[i]; }
};

template <int N, class V> DEVICE Pack<V, N> load(const V* from) {
    return *reinterpret_cast<const Pack<V, N>*>(from);
}

template <int N, class V> DEVICE void store(V* to, Pack<V, N> pack) { *reinterpret_cast<Pack<V, N>*>(to) = pack; }

template <int N, class V> DEVICE Pack<V, N> splat(V value) {
    Pack<V, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++) pack[i] = value;
    return pack;
}

// ---- Values that may be stored as bf16, and are then computed with as f32

struct bf16 {
    u16 bits;
};

// Two floats rounded to the nearest even, with `low` in the low half. A NaN stays one.
DEVICE u32 bf16_pair(f32 low, f32 high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    const auto rounded = [](f32 x) {
        const u32 bits = __float_as_uint(x);
        return x != x ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return rounded(low) | rounded(high) << 16;
#endif
}

// N neighbours as they lie in memory.
template <class V, int N> struct Stored {
    using Value = V;
    Pack<V, N> pack;

    DEVICE V operator[](int i) const { return pack[i]; }
    DEVICE operator Pack<V, N>() const { return pack; }
};

template <int N> struct Stored<bf16, N> {
    using Value = f32;
    Pack<u32, (N + 1) / 2> pack;

    DEVICE f32 operator[](int i) const { return __uint_as_float(i % 2 ? pack[i / 2] & 0xffff0000u : pack[i / 2] << 16); }

    DEVICE operator Pack<f32, N>() const {
        Pack<f32, N> values;
#pragma unroll
        for (int i = 0; i < N; i++) values[i] = (*this)[i];
        return values;
    }
};

// The type that a stored V is computed with.
template <class V> using ValueOf = typename Stored<V, 1>::Value;

template <int N, class V> DEVICE Stored<V, N> load_values(const V* from) { return {load<N>(from)}; }

template <int N> DEVICE Stored<bf16, N> load_values(const bf16* from) {
    if constexpr (N == 1) return {{{from->bits}}};
    else return {load<N / 2>(reinterpret_cast<const u32*>(from))};
}

template <class V> DEVICE ValueOf<V> load_value(const V* from) { return load_values<1>(from)[0]; }

// A store to global memory in as few instructions as can be. The compiler often splits a plain one.
template <int N, class V> DEVICE void store_values(V* to, Pack<V, N> values) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof values % 16 == 0) {
#pragma unroll
        for (int i = 0; i < int(sizeof values) / 16; i++) {
            uint4 words;
            memcpy(&words, reinterpret_cast<const char*>(&values) + 16 * i, 16);
            __stwb(reinterpret_cast<uint4*>(to) + i, words);
        }
    } else if constexpr (sizeof values == 8) {
        uint2 words;
        memcpy(&words, &values, 8);
        __stwb(reinterpret_cast<uint2*>(to), words);
    } else
#endif
        store(to, values);
}

template <int N> DEVICE void store_values(bf16* to, Pack<f32, N> values) {
    if constexpr (N == 1) {
        to->bits = u16(bf16_pair(values[0], 0));
    } else {
        Pack<u32, N / 2> pairs;
#pragma unroll
        for (int i = 0; i < N / 2; i++) pairs[i] = bf16_pair(values[2 * i], values[2 * i + 1]);
        store_values(reinterpret_cast<u32*>(to), pairs);
    }
}

template <class V> DEVICE void store_value(V* to, ValueOf<V> value) { store_values(to, splat<1>(value)); }

// ---- Reductions. Every thread must call them, and every thread gets the result.

struct Sum {
    template <class V> DEVICE V operator()(V a, V b) const { return a + b; }
    DEVICE i64 operator()(i64 a, i64 b) const { return u64(a) + u64(b); }  // It wraps around.
};

struct Max {
    template <class V> DEVICE V operator()(V a, V b) const { return maximum(a, b); }
};

struct Min {
    template <class V> DEVICE V operator()(V a, V b) const { return minimum(a, b); }
};

// Combines each group of LANES neighbouring lanes, a power of two.
template <int LANES = 32, class V, class Combine> DEVICE V warp_reduce(V value, Combine combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Combines a block of whole warps that runs along x. It may be called again at once.
template <class V, class Combine> DEVICE V block_reduce(V value, V identity, Combine combine) {
    __shared__ V of_warp[WARP];
    const u32 lane = threadIdx.x % WARP;
    value = warp_reduce(value, combine);
    if (blockDim.x == WARP) return value;
    if (lane == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = lane < blockDim.x / WARP ? of_warp[lane] : identity;
    __syncthreads();
    return warp_reduce(value, combine);
}

DEVICE float warp_sum(float value) { return warp_reduce(value, Sum()); }
DEVICE float warp_max(float value) { return warp_reduce(value, Max()); }
DEVICE float block_sum(float value) { return block_reduce(value, 0.0f, Sum()); }
DEVICE float block_max(float value) { return block_reduce(value, -infinity(), Max()); }

// ---- Bad values, which the host reports at its next download (runtime/fault.rs)

enum FaultKind : u32 { BAD_INDEX = 1, BAD_LABEL = 2, DIVISION_BY_ZERO = 3, BAD_CAST = 4 };

struct alignas(16) Fault {
    u64 kind_and_value;
    u64 limit;
};

// One store, so that the numbers belong together whichever thread comes last.
DEVICE void report(Fault* fault, FaultKind kind, u32 value, u64 limit) {
    *fault = Fault{u64(kind) << 32 | value, limit};
}

// ---- Random numbers (ops/random.rs)

struct RandomKey {
    u64 seed;
    u64 stream;
    const u64* live_seed;  // In a graph, the seed of the current replay.
};

// The four words at `position` of the key's sequence: Philox4x32-10.
DEVICE Pack<u32, 4> random_words(RandomKey key, u64 position) {
    const u64 seed = key.live_seed ? *key.live_seed : key.seed;
    u32 key0 = u32(seed), key1 = u32(seed >> 32);
    Pack<u32, 4> words = {{u32(position), u32(position >> 32), u32(key.stream), u32(key.stream >> 32)}};
#pragma unroll
    for (int round = 0; round < 10; round++) {
        const u64 first = u64(0xD2511F53u) * words[0], second = u64(0xCD9E8D57u) * words[2];
        words = {{u32(second >> 32) ^ words[1] ^ key0, u32(second), u32(first >> 32) ^ words[3] ^ key1, u32(first)}};
        key0 += 0x9E3779B9u;
        key1 += 0xBB67AE85u;
    }
    return words;
}

// From 0 up to but not including 1.
DEVICE float unit(u32 word) { return float(word >> 8) * (1.0f / 16777216.0f); }

// ---- Places in contiguous `[outer, len, inner]`

struct Cell {
    u64 outer, along, inner;
};

// The compiler divides in 32 bits whenever the numbers fit.
DEVICE Cell cell_at(u64 index, u64 len, u64 inner) {
    const u64 row = index / inner, outer = row / len;
    return {outer, row - outer * len, index - row * inner};
}
