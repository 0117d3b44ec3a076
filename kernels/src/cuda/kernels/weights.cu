// A few rows times a weight of 16 bits, T, as in decoding. The time is that of reading the weight.
#include "half.cuh"

constexpr u32 MOST_ROWS = 4;

// A warp makes one column of `out`, from one packed line of the weight. Each lane reads WIDTH neighbours at a time.
KERNEL rows_by_weight(float* out, const float* x, u64 x_pitch, const T* weight, u64 pitch, u32 rows, u64 columns, u64 terms) {
    const u64 column = global_thread() / WARP;
    const u32 lane = threadIdx.x % WARP;
    float sums[MOST_ROWS] = {};
    for (u64 term = lane * WIDTH; column < columns && term < terms; term += WARP * WIDTH) {
        const auto line = load<WIDTH>(weight + column * pitch + term);
#pragma unroll
        for (u32 row = 0; row < MOST_ROWS; row++) {
            if (row >= rows) continue;
            const auto factors = load<WIDTH>(x + row * x_pitch + term);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) sums[row] += factors[i] * widened(line[i]);
        }
    }
#pragma unroll
    for (u32 row = 0; row < MOST_ROWS; row++) {
        const float sum = warp_sum(sums[row]);
        if (lane == 0 && row < rows && column < columns) out[row * columns + column] = sum;
    }
}
