// Attention for any width, alignment and GPU. A block is one warp and makes one row of a result; its lanes
// take a key or a query each to find the weights, and then a column each to mix the rows.
//
// A hidden key is skipped. The tiled kernels give it a weight of zero, which does not hide a NaN, so the `repair`
// kernels make again each of their rows that holds one.
#include "attention.cuh"

constexpr int LANES = 32, REPAIR_ROWS = 16;

struct Place {
    int row, batch, head, position;
    DEVICE Place(int row, int heads, int positions)
        : row(row), batch(row / positions / heads), head(row / positions % heads), position(row % positions) {}
};

DEVICE float dot(const float* a, const float* b, int width) {
    float sum = 0;
    for (int i = 0; i < width; i++) sum += a[i] * b[i];
    return sum;
}

DEVICE void clear(float* row, int width) {
    for (int column = threadIdx.x; column < width; column += LANES) row[column] = 0;
}

// `row = row * kept + ` the sum over the lanes that are `seen` of each one's `weight` times its row of `rows`.
DEVICE void mix(float* row, float kept, bool seen, float weight, const float* rows, i64 stride, int width) {
    __shared__ float weights[LANES];
    __shared__ bool are_seen[LANES];
    __syncthreads();
    weights[threadIdx.x] = weight, are_seen[threadIdx.x] = seen;
    __syncthreads();
    for (int column = threadIdx.x; column < width; column += LANES) {
        float sum = 0;
        for (int i = 0; i < LANES; i++)
            if (are_seen[i]) sum += weights[i] * rows[i * stride + column];
        row[column] = row[column] * kept + sum;
    }
}

DEVICE void attend(const Attention& a, Place at) {
    int key_head = at.head / a.group();
    float* out = a.out.row(at.batch, at.head, at.position);
    float largest = LOWEST_FLOAT, sum = 0;
    clear(out, a.width);
    for (int first = 0; first < a.keys && first - at.position <= a.lookahead; first += LANES) {
        int key = first + threadIdx.x;
        float score = -infinity(), before = largest;
        bool seen = a.sees(at.batch, at.head, at.position, key);
        if (seen)
            score = a.scale * dot(a.q.row(at.batch, at.head, at.position), a.k.row(at.batch, key_head, key), a.width);
        largest = fmaxf(largest, team_max(score));
        float kept = expf(before - largest), weight = expf(score - largest);
        sum = sum * kept + team_sum(weight);
        mix(out, kept, seen, weight, a.v.row(at.batch, key_head, first), a.v.row_stride, a.width);
    }
    for (int column = threadIdx.x; column < a.width; column += LANES) out[column] = sum == 0 ? 0 : out[column] / sum;
    if (threadIdx.x == 0) a.log_sums[at.row] = sum == 0 ? infinity() : largest + logf(sum);
}

// One query's weight for one key, and the gradient of their product.
struct Pair {
    bool seen;
    float weight = 0, dproduct = 0;

    DEVICE Pair(const Attention& a, const AttentionGrads& g, int batch, int head, int query, int key, float row_dot) {
        seen = a.sees(batch, head, query, key);
        if (!seen) return;
        int key_head = head / a.group();
        float score = a.scale * dot(a.q.row(batch, head, query), a.k.row(batch, key_head, key), a.width);
        weight = expf(score - a.log_sums[a.first_query(batch, head) + query]);
        dproduct =
            a.scale * weight * (dot(g.dout.row(batch, head, query), a.v.row(batch, key_head, key), a.width) - row_dot);
    }
};

DEVICE void query_grad(const Attention& a, const AttentionGrads& g, Place at) {
    float* dq = g.dq.row(at.batch, at.head, at.position);
    float row_dot = dot(g.dout.row(at.batch, at.head, at.position), a.out.row(at.batch, at.head, at.position), a.width);
    if (threadIdx.x == 0) g.row_dots[at.row] = row_dot;
    clear(dq, a.width);
    for (int first = 0; first < a.keys && first - at.position <= a.lookahead; first += LANES) {
        Pair pair(a, g, at.batch, at.head, at.position, first + threadIdx.x, row_dot);
        mix(dq, 1, pair.seen, pair.dproduct, a.k.row(at.batch, at.head / a.group(), first), a.k.row_stride, a.width);
    }
}

DEVICE void key_grad(const Attention& a, const AttentionGrads& g, Place at) {
    float *dk = g.dk.row(at.batch, at.head, at.position), *dv = g.dv.row(at.batch, at.head, at.position);
    clear(dk, a.width), clear(dv, a.width);
    for (int head = at.head * a.group(); head < (at.head + 1) * a.group(); head++) {
        for (int first = max(at.position - a.lookahead, 0); first < a.queries; first += LANES) {
            int query = first + threadIdx.x;
            float row_dot = query < a.queries ? g.row_dots[a.first_query(at.batch, head) + query] : 0;
            Pair pair(a, g, at.batch, head, query, at.position, row_dot);
            mix(dv, 1, pair.seen, pair.weight, g.dout.row(at.batch, head, first), g.dout.row_stride, a.width);
            mix(dk, 1, pair.seen, pair.dproduct, a.q.row(at.batch, head, first), a.q.row_stride, a.width);
        }
    }
}

KERNEL attention_general(Attention a) { attend(a, Place(blockIdx.x, a.heads, a.queries)); }
KERNEL attention_general_query_grad(Attention a, AttentionGrads g) {
    query_grad(a, g, Place(blockIdx.x, a.heads, a.queries));
}
KERNEL attention_general_key_grad(Attention a, AttentionGrads g) {
    key_grad(a, g, Place(blockIdx.x, a.key_heads, a.keys));
}

// Calls `redo` with each of this block's rows, if any of them holds a NaN in `result`.
template <class Redo> DEVICE void repair(const Attention& a, const Heads& result, int heads, int positions, Redo redo) {
    int blocks = (positions + REPAIR_ROWS - 1) / REPAIR_ROWS, skipped = blockIdx.x % blocks * REPAIR_ROWS;
    int count = min(REPAIR_ROWS, positions - skipped);
    Place first(blockIdx.x / blocks * positions + skipped, heads, positions);
    const float* rows = result.row(first.batch, first.head, first.position);
    float found = 0;
    for (int column = threadIdx.x; column < a.width; column += LANES) {
        for (int i = 0; i < count; i++) {
            float value = rows[i * result.row_stride + column];
            found += value != value;
        }
    }
    if (team_sum(found) == 0) return;
    for (int i = 0; i < count; i++) redo(Place(first.row + i, heads, positions));
}

KERNEL attention_repair(Attention a) {
    repair(a, a.out, a.heads, a.queries, [&](Place at) { attend(a, at); });
}
KERNEL attention_repair_query_grad(Attention a, AttentionGrads g) {
    repair(a, g.dq, a.heads, a.queries, [&](Place at) { query_grad(a, g, at); });
}
// Whatever spoils a value's gradient spoils its key's too.
KERNEL attention_repair_key_grad(Attention a, AttentionGrads g) {
    repair(a, g.dk, a.key_heads, a.keys, [&](Place at) { key_grad(a, g, at); });
}
