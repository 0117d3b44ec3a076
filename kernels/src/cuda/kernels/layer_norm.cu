// Layer norm and RMS norm. A team of threads takes each row and keeps it in registers between the passes.
// Of a row too wide for that, which has the block to itself, the tail is read again.
// The input and its gradient are stored as T, and the output and its gradient as OUT.
#include "rows.cuh"

constexpr int THREADS = 256, HELD = 4;

// The first column of this thread's `part`-th V columns.
DEVICE u32 column_of(u32 part) { return (part * blockDim.x + threadIdx.x) * V; }

// One thread's share of a row.
template <class Type> struct Row {
    const Type* memory;
    i64 columns;
    Stored<Type, V> held[HELD];

    DEVICE Row(const Type* memory, i64 columns) : memory(memory), columns(columns) {
        EACH(part, HELD)
            if (column_of(part) < columns) held[part] = load_values<V>(memory + column_of(part));
    }

    // `part` is HELD for the whole tail.
    DEVICE Floats at(int part, i64 column) const { return part < HELD ? held[part] : load_values<V>(memory + column); }

    template <class Visit> DEVICE void each(Visit visit) const {
        EACH(part, HELD)
            if (column_of(part) < columns) visit(part, column_of(part));
#pragma unroll 1
        for (i64 column = column_of(HELD); column < columns; column += blockDim.x * V) visit(HELD, column);
    }

    // The mean of `term(value)` over the whole row.
    template <class Term> DEVICE float average(Term term) const {
        float sum = 0;
        each([&](int part, i64 column) {
            Floats values = at(part, column);
            EACH(i, V) sum += term(values[i]);
        });
        return team_sum(sum) / columns;
    }
};

KERNEL __launch_bounds__(THREADS) layer_norm(OUT* y, float* stats, const T* x, const float* weight,
                                             const float* bias, i64 rows, i64 columns, float epsilon, bool centred) {
    i64 row = (i64)blockIdx.x * blockDim.y + threadIdx.y;
    Row<T> in(x + row * columns, row < rows ? columns : 0);
    float mean = 0, mean_rest = 0;
    if (centred) {
        mean = in.average([&](float value) { return value; });
        mean_rest = in.average([&](float value) { return value - mean; });
    }
    auto centre = [&](float value) { return (value - mean) - mean_rest; };
    float variance = in.average([&](float value) { return centre(value) * centre(value); });
    float inverse_deviation = 1 / sqrtf(variance + epsilon);
    in.each([&](int part, i64 column) {
        Floats values = in.at(part, column), factors = load_or(weight, column, 1), terms = load_or(bias, column, 0);
        EACH(i, V) values[i] = centre(values[i]) * inverse_deviation * factors[i] + terms[i];
        store_whole(y + row * columns + column, values);
    });
    if (row < rows && threadIdx.x == 0)
        stats[3 * row] = mean, stats[3 * row + 1] = mean_rest, stats[3 * row + 2] = inverse_deviation;
}

// `partials`, if given, is `[blocks, columns]` and gets each block's sums for the weight and the bias. `earlier`, if
// given, is added to `dx`, and `copy` gets the sum as bf16.
KERNEL __launch_bounds__(THREADS, 2)
    layer_norm_grad(T* dx, bf16* copy, Sums<float>* partials, const T* earlier, const OUT* dy, const T* x,
                    const float* stats, const float* weight, i64 rows, i64 columns, bool centred) {
    Sums<float> held_sums[HELD][V] = {};
    if (partials) partials += blockIdx.x * columns;
    i64 first = (i64)blockIdx.x * blockDim.y;
    for (i64 base = first; base < rows; base += (i64)gridDim.x * blockDim.y) {
        i64 row = base + threadIdx.y, start = opaque(row * columns), width = row < rows ? columns : 0;
        Row<T> in(x + start, width);
        Row<OUT> upstream(dy + start, width);
        const float* own_stats = stats + 3 * (row < rows ? row : 0);
        float mean = own_stats[0], mean_rest = own_stats[1], inverse_deviation = own_stats[2];
        auto normalise = [&](float value) { return ((value - mean) - mean_rest) * inverse_deviation; };
        float offset = 0, slope = 0;
        in.each([&](int part, i64 column) {
            Floats values = in.at(part, column), grads = upstream.at(part, column),
                   factors = load_or(weight, column, 1);
            EACH(i, V) {
                Sums<float> terms = {grads[i] * normalise(values[i]), grads[i]};
                slope += terms.first * factors[i], offset += terms.second * factors[i];
                if (part < HELD) held_sums[part][i] += terms;
                else if (partials) partials[column + i] = base == first ? terms : terms += partials[column + i];
            }
        });
        start = opaque(start);
        Row<T> before(earlier ? earlier + start : x, earlier ? width : 0);
        offset = centred ? team_sum(offset) / columns : 0;
        slope = team_sum(slope) / columns;
        in.each([&](int part, i64 column) {
            Floats values = in.at(part, column), grads = upstream.at(part, column),
                   factors = load_or(weight, column, 1);
            EACH(i, V) grads[i] = (grads[i] * factors[i] - offset - normalise(values[i]) * slope) * inverse_deviation;
            if (earlier) {
                Floats terms = before.at(part, column);
                EACH(i, V) grads[i] += terms[i];
            }
            store_whole(dx + start + column, grads);
            if (copy) store_whole(copy + start + column, grads);
        });
    }
    if (!partials) return;
    EACH(part, HELD) {
        if ((i64)part * blockDim.x * V >= columns) break;
        EACH(i, V) {
            Sums<float> total = sum_down_block<THREADS>(held_sums[part][i]);
            if (threadIdx.y == 0 && column_of(part) < columns) partials[column_of(part) + i] = total;
        }
    }
}

KERNEL __launch_bounds__(TOTAL_THREADS)
    layer_norm_grad_totals(float* dweight, float* dbias, const Sums<float>* partials, int count, i64 columns) {
    i64 column = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    Sums<float> total = column_total(partials, count, columns, column);
    if (threadIdx.y != 0 || column >= columns) return;
    if (dweight) dweight[column] = total.first;
    if (dbias) dbias[column] = total.second;
}
