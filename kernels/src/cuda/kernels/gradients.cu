// The norm of many gradients, their clipping, and the check of a step (ops/gradients.rs).
#include "batch.cuh"

constexpr u32 THREADS = 256, TURNS = 8;
// What a block works on: four neighbours for each thread in each turn.
constexpr u64 CHUNK = 4 * TURNS * THREADS;

using Four = Pack<float, 4>;

// One chunk of an array of floats. Its address changes how it is read, but not which thread gets which value.
struct Chunk {
    float* values;
    u32 len;

    DEVICE Chunk(void* array, u64 array_len, u64 number)
        : values(static_cast<float*>(array) + number * CHUNK), len(u32(min(array_len - number * CHUNK, CHUNK))) {}

    template <int ARRAYS> DEVICE static Chunk of_block(const Batch<ARRAYS>& batch) {
        const u32 entry = batch.entry();
        return Chunk(batch.arrays[entry][0], batch.lens[entry], blockIdx.x - batch.first_blocks[entry]);
    }

    // Calls `visit` with each of this thread's values, and keeps what it makes of them if WRITES.
    template <bool WRITES, class Visit> DEVICE void each(Visit visit) const {
        if (len < CHUNK || u64(values) % 16 != 0) {
            for (u32 first = 4 * threadIdx.x; first < len; first += 4 * THREADS)
                for (u32 i = first; i < min(first + 4, len); i++) visit(values[i]);
            return;
        }
        Four turns[TURNS];
#pragma unroll
        for (u32 turn = 0; turn < TURNS; turn++) turns[turn] = load<4>(values + 4 * (turn * THREADS + threadIdx.x));
#pragma unroll
        for (u32 turn = 0; turn < TURNS; turn++) {
#pragma unroll
            for (int i = 0; i < 4; i++) visit(turns[turn][i]);
            if (WRITES) store(values + 4 * (turn * THREADS + threadIdx.x), turns[turn]);
        }
    }

    // Every thread must call it.
    DEVICE bool is_finite() const {
        float zero = 0;
        each<false>([&](float value) { zero = fmaf(value, 0.0f, zero); });
        return block_sum(zero) == 0;
    }
};

KERNEL __launch_bounds__(THREADS) sum_squares(Batch<1> batch, float* sums) {
    float sum = 0;
    Chunk::of_block(batch).each<false>([&](float value) { sum = fmaf(value, value, sum); });
    sum = block_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

KERNEL __launch_bounds__(THREADS) root_of_total(float* norm, const float* __restrict__ sums, u64 count) {
    double total = 0;
#pragma unroll 8
    for (u64 i = threadIdx.x; i < count; i += THREADS) total += sums[i];
    total = block_reduce(total, 0.0, Sum());
    if (threadIdx.x == 0) *norm = float(sqrt(total));
}

KERNEL __launch_bounds__(THREADS) clip(Batch<1> batch, const float* norm, float limit) {
    const float factor = limit / (*norm + 1e-6f);
    if (!(factor >= 1)) Chunk::of_block(batch).each<true>([=](float& value) { value *= factor; });
}

KERNEL check_norm(bool* skip, const float* norm, double limit, double rate, const volatile Fault* fault) {
    const double clipped = fmin(double(*norm), limit);
    const bool is_safe = isfinite(*norm) && isfinite(float(clipped * clipped)) && isfinite(float(clipped * rate));
    *skip = !is_safe || fault->kind_and_value != 0;
}

// An entry is an array and its earlier value, or null.
KERNEL __launch_bounds__(THREADS) check_finite(Batch<2> batch, bool* skip) {
    if (Chunk::of_block(batch).is_finite()) return;
    const u32 entry = batch.entry();
    const u64 len = batch.lens[entry], chunks = (len + CHUNK - 1) / CHUNK, own = blockIdx.x - batch.first_blocks[entry];
    // An infinity that is there on purpose is most likely where it was before.
    if (void* before = batch.arrays[entry][1])
        for (u64 i = 0; i < chunks; i++)
            if (!Chunk(before, len, (own + i) % chunks).is_finite()) return;
    if (threadIdx.x == 0) *skip = true;
}
