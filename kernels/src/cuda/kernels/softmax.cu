// Softmax and cross-entropy. A team of threads takes each row. Inputs, and the logits' gradient, are stored as T.
#include "rows.cuh"

constexpr int THREADS = 256, AHEAD = 4;

// Beside logits of 8 bits, the hardware's approximation is exact enough.
DEVICE float exponential(float x) { return sizeof(T) == 2 ? __expf(x) : expf(x); }

// One thread's share of its team's row. A team past the last row has no columns.
struct Row {
    i64 index, start, columns;

    DEVICE Row(i64 rows, i64 width)
        : index((i64)blockIdx.x * blockDim.y + threadIdx.y), start(index * width), columns(index < rows ? width : 0) {}

    // Calls `use(column, values)` for V columns of `matrix` at a time, with several reads in flight.
    template <class Type, class Use> DEVICE void each(const Type* matrix, Use use) const {
        i64 step = blockDim.x * V;
        for (i64 column = threadIdx.x * V; column < columns; column += AHEAD * step) {
            Stored<Type, V> values[AHEAD];
            EACH(i, AHEAD)
                if (column + i * step < columns) values[i] = load_values<V>(matrix + start + column + i * step);
            EACH(i, AHEAD)
                if (column + i * step < columns) use(column + i * step, values[i]);
        }
    }
};

struct Spread {
    float largest, sum;
};

// The row's largest value and its sum of `exp(value - largest)`, from one read. The largest so far starts at
// the lowest finite float, so that minus infinity adds 0 and not NaN.
DEVICE Spread spread_of(const Row& row, const T* x) {
    float largest = LOWEST_FLOAT, sum = 0;
    row.each(x, [&](i64, Floats values) {
        float before = largest;
        EACH(i, V) largest = fmaxf(largest, values[i]);
        sum *= exponential(before - largest);
        EACH(i, V) sum += exponential(values[i] - largest);
    });
    float overall = team_max(largest);
    return {overall, team_sum(sum * expf(largest - overall))};
}

KERNEL __launch_bounds__(THREADS) softmax(float* y, const T* x, i64 rows, i64 columns, bool log) {
    Row row(rows, columns);
    Spread spread = spread_of(row, x);
    float log_sum = logf(spread.sum), inverse = 1 / spread.sum;
    row.each(x, [&](i64 column, Floats values) {
        EACH(i, V)
            values[i] = log ? (values[i] - spread.largest) - log_sum : exponential(values[i] - spread.largest) * inverse;
        store_whole(y + row.start + column, values);
    });
}

KERNEL __launch_bounds__(THREADS)
    softmax_grad(float* dx, const float* dy, const float* y, i64 rows, i64 columns, bool log) {
    Row row(rows, columns);
    float sum = 0;
    row.each(dy, [&](i64 column, Floats grads) {
        Floats weights = log ? splat<V>(1.0f) : load<V>(y + row.start + column);
        EACH(i, V) sum += grads[i] * weights[i];
    });
    sum = team_sum(sum);
    row.each(dy, [&](i64 column, Floats grads) {
        Floats outputs = load<V>(y + row.start + column);
        EACH(i, V) grads[i] = log ? grads[i] - expf(outputs[i]) * sum : outputs[i] * (grads[i] - sum);
        store_whole(dx + row.start + column, grads);
    });
}

// `ignore` is -1 when no label is ignored.
KERNEL __launch_bounds__(THREADS) cross_entropy(float* losses, float* stats, const T* logits, const u32* labels,
                                                i64 ignore, i64 rows, i64 columns, Fault* fault) {
    Row row(rows, columns);
    Spread spread = spread_of(row, logits);
    if (row.index >= rows || threadIdx.x != 0) return;
    float log_sum = logf(spread.sum), loss = 0;
    i64 label = labels[row.index];
    if (label != ignore) {
        if (label < columns) loss = log_sum - (load_value(logits + row.start + label) - spread.largest);
        else report(fault, BAD_LABEL, u32(label), columns);
    }
    losses[row.index] = loss;
    stats[2 * row.index] = spread.largest, stats[2 * row.index + 1] = log_sum;
}

KERNEL __launch_bounds__(THREADS)
    cross_entropy_grad(T* dlogits, const float* dlosses, i64 dloss_stride, const T* logits, const float* stats,
                       const u32* labels, i64 ignore, i64 rows, i64 columns) {
    Row row(rows, columns);
    if (row.index >= rows) return;
    i64 label = labels[row.index];
    float dloss = dlosses[row.index * dloss_stride], largest = stats[2 * row.index], log_sum = stats[2 * row.index + 1];
    row.each(logits, [&](i64 column, Floats values) {
        int place = label >= column && label < column + V ? int(label - column) : -1;
        EACH(i, V) values[i] = (exponential((values[i] - largest) - log_sum) - (i == place ? 1.0f : 0.0f)) * dloss;
        store_whole(dlogits + row.start + column, label == ignore ? splat<V>(0.0f) : values);
    });
}
