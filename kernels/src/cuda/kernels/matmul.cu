// A product's epilogue, and products too small to be worth a call to cuBLAS. The result and the residual are stored
// as T.
#include "common.cuh"

struct Epilogue {
    const float *scale, *bias;  // These three may each be null.
    const T* residual;
    u32 relu;

    template <int N> DEVICE Pack<float, N> operator()(Pack<float, N> y, u64 offset, u64 channel) const {
        const auto scales = scale ? load<N>(scale + channel) : splat<N>(1.0f);
        // Adding -0 changes nothing, not even a zero's sign.
        const auto biases = bias ? load<N>(bias + channel) : splat<N>(-0.0f);
        auto residuals = splat<N>(-0.0f);
        if (residual) residuals = load_values<N>(residual + offset);
#pragma unroll
        for (int i = 0; i < N; i++) {
            y[i] = y[i] * scales[i] + biases[i] + residuals[i];
            if (relu) y[i] = maximum(y[i], 0.0f);
        }
        return y;
    }
};

template <int N> DEVICE void finish_at(T* out, const FROM* x, u64 len, u64 channels, Epilogue epilogue) {
    const u64 offset = global_thread() * N;
    if (offset < len) store_values(out + offset, epilogue(Pack<float, N>(load_values<N>(x + offset)), offset, offset % channels));
}

// `out` may be `x`.
KERNEL finish(T* out, const FROM* x, u64 len, u64 channels, Epilogue epilogue, bool wide) {
    if (wide) finish_at<4>(out, x, len, channels, epilogue);
    else finish_at<1>(out, x, len, channels, epilogue);
}

constexpr u32 TILE = 16, DEPTH = 64;

// One side of a product, as lines of terms: the rows of the left side or the columns of the right.
struct Side {
    const float* first;
    u64 batch_stride, line_stride, term_stride;
    u64 lines;

    // Fills `tile` with TILE lines of DEPTH terms, and zeros past the ends. Neighbouring threads read neighbours.
    DEVICE void stage(float (&tile)[TILE][DEPTH + 1], u32 batch, u32 first_line, u32 first_term, u32 terms) const {
#pragma unroll
        for (u32 turn = 0; turn < DEPTH / TILE; turn++) {
            const u32 i = turn * TILE * TILE + threadIdx.x;
            const u32 line = term_stride == 1 ? i / DEPTH : i % TILE, term = term_stride == 1 ? i % DEPTH : i / TILE;
            const u64 offset = batch * batch_stride + (first_line + line) * line_stride + (first_term + term) * term_stride;
            tile[line][term] = first_line + line < lines && first_term + term < terms ? first[offset] : 0;
        }
    }
};

// A block makes one tile of the result, with a thread for each element.
KERNEL __launch_bounds__(TILE * TILE) small_product(T* out, Side a, Side b, u32 terms, Epilogue epilogue) {
    __shared__ float a_tile[TILE][DEPTH + 1], b_tile[TILE][DEPTH + 1];
    const u32 across = u32(b.lines + TILE - 1) / TILE, down = u32(a.lines + TILE - 1) / TILE;
    const u32 left = blockIdx.x % across * TILE, top = blockIdx.x / across % down * TILE, batch = blockIdx.x / across / down;
    const u32 row = threadIdx.x / TILE, column = threadIdx.x % TILE;
    float sum = 0;
    for (u32 first_term = 0; first_term < terms; first_term += DEPTH) {
        a.stage(a_tile, batch, top, first_term, terms);
        b.stage(b_tile, batch, left, first_term, terms);
        __syncthreads();
#pragma unroll 16
        for (u32 term = 0; term < min(DEPTH, terms - first_term); term++) sum += a_tile[row][term] * b_tile[column][term];
        __syncthreads();
    }
    if (top + row >= a.lines || left + column >= b.lines) return;
    const u64 offset = (batch * a.lines + top + row) * b.lines + left + column;
    store_values(out + offset, epilogue(splat<1>(sum), offset, left + column));
}
