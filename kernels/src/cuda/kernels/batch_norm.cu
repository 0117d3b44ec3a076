// Batch norm over `[rows, channels]` of T. A thread keeps to V channels, and the grid sweeps the rows together.
// The passes that sum go backwards and those that write go forwards, so each starts on the rows that the
// pass before it left in the cache.
#include "rows.cuh"

constexpr int THREADS = 256, BLOCKS_PER_SM = 3;

using Values = Stored<T, V>;

// One thread's share of the matrix, as offsets into it.
struct Sweep {
    i64 channel, first, step, count;

    DEVICE Sweep(i64 rows, i64 channels, bool backwards) {
        i64 row = blockIdx.y * blockDim.y + threadIdx.y, stride = gridDim.y * blockDim.y;
        channel = ((i64)blockIdx.x * blockDim.x + threadIdx.x) * V;
        count = channel < channels && row < rows ? (rows - row + stride - 1) / stride : 0;
        first = (backwards ? rows - 1 - row : row) * channels + channel;
        step = (backwards ? -stride : stride) * channels;
    }

    // Calls `use(offset, fetch(offset))` for each row, with as many bytes in flight as ROWS rows of f32 have.
    template <int ROWS, class Fetch, class Use> DEVICE void run(Fetch fetch, Use use) const {
        constexpr int AHEAD = ROWS * sizeof(f32) / sizeof(T);
        i64 at = first, left = count;
        for (; left >= AHEAD; left -= AHEAD) {
            decltype(fetch(at)) fetched[AHEAD];
            i64 ahead = at;
            EACH(i, AHEAD) fetched[i] = fetch(ahead), ahead = opaque(ahead + step);
            EACH(i, AHEAD) use(at, fetched[i]), at = opaque(at + step);
        }
#pragma unroll 1
        for (; left > 0; left--, at += step) use(at, fetch(at));
    }
};

// Both passes normalise through this, so the backward pass finds the very mask that the ReLU applied.
struct Normaliser {
    Floats mean, mean_rest, factor, term;

    DEVICE Normaliser(const float* stats, const float* weight, const float* bias, i64 channels, i64 channel)
        : mean(load<V>(stats + channel)), mean_rest(load<V>(stats + channels + channel)),
          factor(load<V>(stats + 2 * channels + channel)), term(load_or(bias, channel, 0.0f)) {
        Floats weights = load_or(weight, channel, 1.0f);
        EACH(i, V) factor[i] *= weights[i];
    }
    DEVICE float centred(float x, int i) const { return (x - mean[i]) - mean_rest[i]; }
    DEVICE float output(float x, int i) const { return fmaf(centred(x, i), factor[i], term[i]); }
};

struct Inputs {
    Values x, other, output;
};

// Each block's sums of `x - x[0]` and of its square. A thread sums floats about its own first value, which
// keeps the digits of data far from zero, and moves to the common origin in doubles.
KERNEL __launch_bounds__(THREADS, BLOCKS_PER_SM)
    batch_norm_moments(Sums<double>* partials, const T* x, i64 rows, i64 channels) {
    Sweep sweep(rows, channels, true);
    Floats sum = splat<V>(0.0f), squares = sum, own = sum, common = sum;
    if (sweep.count > 0) own = load_values<V>(x + sweep.first), common = load_values<V>(x + sweep.channel);
    sweep.run<8>([&](i64 at) { return load_values<V>(x + at); },
                 [&](i64, Values values) {
                     EACH(i, V) {
                         float offset = values[i] - own[i];
                         sum[i] += offset, squares[i] += offset * offset;
                     }
                 });
    EACH(i, V) {
        double shift = (double)own[i] - common[i], shifts = shift * sweep.count;
        Sums<double> total =
            sum_down_block<THREADS>(Sums<double>{sum[i] + shifts, squares[i] + shift * (2.0 * sum[i] + shifts)});
        if (threadIdx.y == 0 && sweep.channel < channels) partials[blockIdx.y * channels + sweep.channel + i] = total;
    }
}

KERNEL __launch_bounds__(TOTAL_THREADS)
    batch_norm_stats(float* stats, float* running_mean, float* running_variance, const Sums<double>* partials,
                     int count, const T* x, i64 rows, i64 channels, float epsilon, float momentum) {
    i64 channel = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    Sums<double> total = column_total(partials, count, channels, channel);
    if (threadIdx.y != 0 || channel >= channels) return;
    double offset = total.first / rows, mean = load_value(x + channel) + offset;
    double variance = total.second / rows - offset * offset;
    if (variance < 0) variance = 0;
    stats[channel] = (float)mean;
    stats[channels + channel] = (float)(mean - (float)mean);
    stats[2 * channels + channel] = (float)(1 / sqrt(variance + epsilon));
    if (running_mean) {
        double kept = 1.0 - momentum;
        running_mean[channel] = (float)(kept * running_mean[channel] + momentum * mean);
        running_variance[channel] = (float)(kept * running_variance[channel] + momentum * variance * rows / (rows - 1));
    }
}

template <bool RESIDUAL>
DEVICE void apply(T* y, const T* x, const T* residual, const float* stats, const float* weight,
                  const float* bias, i64 rows, i64 channels, bool relu) {
    Sweep sweep(rows, channels, false);
    if (sweep.count == 0) return;
    Normaliser norm(stats, weight, bias, channels, sweep.channel);
    auto fetch = [&](i64 at) {
        return Inputs{load_last_time(x + at), RESIDUAL ? load_last_time(residual + at) : Values{}};
    };
    sweep.run<4>(fetch, [&](i64 at, Inputs in) {
        Floats out;
        EACH(i, V) {
            out[i] = norm.output(in.x[i], i);
            if (RESIDUAL) out[i] += in.other[i];
            if (relu && out[i] < 0) out[i] = 0;
        }
        store_whole(y + at, out);
    });
}

KERNEL __launch_bounds__(THREADS, BLOCKS_PER_SM)
    batch_norm_apply(T* y, const T* x, const T* residual, const float* stats, const float* weight,
                     const float* bias, i64 rows, i64 channels, bool relu) {
    if (residual) apply<true>(y, x, residual, stats, weight, bias, rows, channels, relu);
    else apply<false>(y, x, residual, stats, weight, bias, rows, channels, relu);
}

// Each block's sums of the masked gradient and of its product with the centred input. With RESIDUAL, the mask
// comes from `output` and the masked gradient goes to `dresidual`; otherwise `relu` computes it again.
template <bool RESIDUAL>
DEVICE void sum_grads(Sums<float>* partials, T* dresidual, const T* dy, const T* x, const T* output,
                      const float* stats, const float* weight, const float* bias, i64 rows, i64 channels, bool relu) {
    Sweep sweep(rows, channels, true);
    Normaliser norm(stats, weight, bias, channels, sweep.count > 0 ? sweep.channel : 0);
    Floats sum = splat<V>(0.0f), products = sum;
    auto fetch = [&](i64 at) {
        if (RESIDUAL) return Inputs{load_values<V>(x + at), load_last_time(dy + at), load_last_time(output + at)};
        return Inputs{load_values<V>(x + at), load_values<V>(dy + at)};
    };
    sweep.run<RESIDUAL ? 2 : 4>(fetch, [&](i64 at, Inputs in) {
        Floats masked = in.other;
        EACH(i, V) {
            if (RESIDUAL ? in.output[i] <= 0 : relu && norm.output(in.x[i], i) <= 0) masked[i] = 0;
            sum[i] += masked[i], products[i] += masked[i] * norm.centred(in.x[i], i);
        }
        if (RESIDUAL) store_whole(dresidual + at, masked);
    });
    EACH(i, V) {
        Sums<float> total = sum_down_block<THREADS>(Sums<float>{sum[i], products[i]});
        if (threadIdx.y == 0 && sweep.channel < channels) partials[blockIdx.y * channels + sweep.channel + i] = total;
    }
}

KERNEL __launch_bounds__(THREADS, BLOCKS_PER_SM)
    batch_norm_grad_sums(Sums<float>* partials, T* dresidual, const T* dy, const T* x, const T* output,
                         const float* stats, const float* weight, const float* bias, i64 rows, i64 channels,
                         bool relu) {
    if (dresidual) sum_grads<true>(partials, dresidual, dy, x, output, stats, weight, bias, rows, channels, relu);
    else sum_grads<false>(partials, dresidual, dy, x, output, stats, weight, bias, rows, channels, relu);
}

// `trend` is `[2, channels]`: the offset and slope of the gradient's regression on the centred input.
KERNEL __launch_bounds__(TOTAL_THREADS)
    batch_norm_grad_totals(float* trend, float* dweight, float* dbias, const Sums<float>* partials, int count,
                           const float* stats, i64 rows, i64 channels) {
    i64 channel = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    Sums<float> total = column_total(partials, count, channels, channel);
    if (threadIdx.y != 0 || channel >= channels) return;
    float inverse_deviation = stats[2 * channels + channel], normalised = total.second * inverse_deviation;
    if (dweight) dweight[channel] = normalised;
    if (dbias) dbias[channel] = total.first;
    trend[channel] = total.first / rows;
    trend[channels + channel] = normalised * inverse_deviation / rows;
}

KERNEL __launch_bounds__(THREADS, BLOCKS_PER_SM)
    batch_norm_grad_apply(T* dx, const T* dy, const T* x, const float* trend, const float* stats,
                          const float* weight, const float* bias, i64 rows, i64 channels, bool relu) {
    Sweep sweep(rows, channels, false);
    if (sweep.count == 0) return;
    Normaliser norm(stats, weight, bias, channels, sweep.channel);
    Floats offset = load<V>(trend + sweep.channel), slope = load<V>(trend + channels + sweep.channel);
    auto fetch = [&](i64 at) { return Inputs{load_last_time(x + at), load_last_time(dy + at)}; };
    sweep.run<3>(fetch, [&](i64 at, Inputs in) {
        Floats out;
        EACH(i, V) {
            float masked = relu && norm.output(in.x[i], i) <= 0 ? 0 : in.other[i];
            out[i] = (masked - offset[i] - norm.centred(in.x[i], i) * slope[i]) * norm.factor[i];
        }
        store_whole(dx + at, out);
    });
}
