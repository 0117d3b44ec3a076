// Pooling of T. A thread makes WIDTH neighbours of the innermost axis, and `count` is the number of such threads.
#include "common.cuh"

// One axis of a max pool.
struct Axis {
    i64 inputs, outputs, kernel, stride, padding;

    DEVICE i64 window_start(i64 output) const { return output * stride - padding; }

    // The windows that hold an input.
    DEVICE i64 first_window(i64 input) const { return input + padding < kernel ? 0 : (input + padding - kernel) / stride + 1; }
    DEVICE i64 last_window(i64 input) const { return min((input + padding) / stride, outputs - 1); }
};

struct Pixel {
    i64 image, row, column, channel;

    DEVICE Pixel(u64 offset, u64 height, u64 width, u64 channels) {
        const Cell cell = cell_at(offset, width, channels);
        image = cell.outer / height;
        row = cell.outer % height;
        column = cell.along;
        channel = cell.inner;
    }
};

KERNEL max_pool(T* y, u32* winners, const T* x, u64 count, u64 channels, Axis down, Axis across) {
    if (global_thread() >= count) return;
    const u64 offset = global_thread() * WIDTH;
    const Pixel at(offset, down.outputs, across.outputs, channels);
    const i64 top = down.window_start(at.row), left = across.window_start(at.column);
    const i64 first_row = max(top, i64(0)), first_column = max(left, i64(0));
    auto best = splat<WIDTH>(-infinity());
    auto places = splat<WIDTH>(u32((first_row - top) * across.kernel + first_column - left));
    for (i64 row = first_row; row < min(top + down.kernel, down.inputs); row++)
        for (i64 column = first_column; column < min(left + across.kernel, across.inputs); column++) {
            const auto cell = load_values<WIDTH>(x + ((at.image * down.inputs + row) * across.inputs + column) * channels + at.channel);
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (best[i] == best[i] && !(cell[i] <= best[i])) {
                    best[i] = cell[i];
                    places[i] = u32((row - top) * across.kernel + column - left);
                }
        }
    store_values(y + offset, best);
    if (winners) store(winners + offset, places);
}

KERNEL max_pool_grad(T* dx, const T* dy, const u32* winners, u64 count, u64 channels, Axis down, Axis across) {
    if (global_thread() >= count) return;
    const u64 offset = global_thread() * WIDTH;
    const Pixel at(offset, down.inputs, across.inputs, channels);
    auto sums = splat<WIDTH>(0.0f);
    for (i64 row = down.first_window(at.row); row <= down.last_window(at.row); row++)
        for (i64 column = across.first_window(at.column); column <= across.last_window(at.column); column++) {
            const u32 place = u32((at.row - down.window_start(row)) * across.kernel + at.column - across.window_start(column));
            const u64 window = ((at.image * down.outputs + row) * across.outputs + column) * channels + at.channel;
            const auto places = load<WIDTH>(winners + window);
            const auto grads = load_values<WIDTH>(dy + window);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) sums[i] += places[i] == place ? grads[i] : 0;
        }
    store_values(dx + offset, sums);
}

KERNEL resample(T* out, const T* x, const u32* first, const u32* bounds, const float* weights, u64 count,
                u64 inputs, u64 outputs, u64 inner) {
    if (global_thread() >= count) return;
    const u64 offset = global_thread() * WIDTH;
    const Cell at = cell_at(offset, outputs, inner);
    const u64 start = (at.outer * inputs + first[at.along]) * inner + at.inner;
    auto sums = splat<WIDTH>(0.0f);
    for (u32 tap = bounds[at.along]; tap < bounds[at.along + 1]; tap++) {
        const auto values = load_values<WIDTH>(x + start + (tap - bounds[at.along]) * inner);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) sums[i] += weights[tap] * values[i];
    }
    store_values(out + offset, sums);
}
