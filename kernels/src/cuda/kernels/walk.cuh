// Visiting arrays of equal sizes and any strides together (walk.rs).
#pragma once
#include "common.cuh"

constexpr int MOST_AXES = 6;

// Divides a number below 2^31 by a multiplication.
struct Divisor {
    u32 value, multiplier, shift;
    DEVICE u32 quotient(u32 n) const { return (__umulhi(n, multiplier) + n) >> shift; }
};

// The axes run from innermost to outermost.
struct Walk {
    u32 count;
    u32 rank;
    u32 wide;  // Whether each position of the innermost axis stands for 4 elements, or for 8 if any type has 16 bits.
    Divisor sizes[MOST_AXES];
};

struct Operand {
    void* first;  // Null for a scalar.
    u64 scalar;
    u64 strides[MOST_AXES];
};

struct Position {
    u32 along[MOST_AXES];

    DEVICE Position(const Walk& walk, u32 index) {
#pragma unroll
        for (int axis = 0; axis < MOST_AXES; axis++) {
            const u32 outer = axis + 1 < int(walk.rank) ? walk.sizes[axis].quotient(index) : 0;
            along[axis] = index - outer * walk.sizes[axis].value;
            index = outer;
        }
    }

    template <class V> DEVICE V* in(const Operand& operand) const {
        u64 offset = 0;
#pragma unroll
        for (int axis = 0; axis < MOST_AXES; axis++) offset += along[axis] * operand.strides[axis];
        return static_cast<V*>(operand.first) + offset;
    }
};

// The position in a walk of one axis, which needs no division.
struct FlatPosition {
    u32 index;

    template <class V> DEVICE V* in(const Operand& operand) const {
        return static_cast<V*>(operand.first) + index * operand.strides[0];
    }
};

// An operand with its element type.
template <class V> struct Input {
    const Operand& operand;

    template <int N, class At> DEVICE Pack<ValueOf<V>, N> read(const At& at) const {
        if (!operand.first) {
            const u64 bits = operand.scalar;
            ValueOf<V> value;
            memcpy(&value, &bits, sizeof value);
            return splat<N>(value);
        }
        const V* from = at.template in<V>(operand);
        if (N > 1 && operand.strides[0] == 0) return splat<N>(load_value(from));
        return load_values<N>(from);
    }
};

template <int N, class Out, class Function, class... Packs>
DEVICE void write_results(Out* to, Function function, Packs... packs) {
    Pack<ValueOf<Out>, N> results;
#pragma unroll
    for (int i = 0; i < N; i++) results[i] = function(packs[i]...);
    store_values(to, results);
}

// `out = function(inputs...)`, with one thread for each position. `out` may be one of the inputs.
template <class Out, class Function, class... Types>
DEVICE void map(const Walk& walk, const Operand& out, Function function, Input<Types>... inputs) {
    constexpr int WIDE = sizeof(Out) == 2 || ((sizeof(Types) == 2) || ...) ? 8 : 4;
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= walk.count) return;
    if (walk.wide && walk.rank == 1) {
        const FlatPosition at{index};
        return write_results<WIDE>(at.in<Out>(out), function, inputs.template read<WIDE>(at)...);
    }
    const Position at(walk, index);
    if (walk.wide) return write_results<WIDE>(at.in<Out>(out), function, inputs.template read<WIDE>(at)...);
    write_results<1>(at.in<Out>(out), function, inputs.template read<1>(at)...);
}
