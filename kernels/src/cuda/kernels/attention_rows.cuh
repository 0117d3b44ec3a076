// Attention for one row of a result, by one warp. Its lanes take a key or a query each to find the weights, and then
// some columns each to mix the rows. A hidden key is skipped, so a NaN in it stays hidden.
//
// A block makes the COLUMNS columns from `first_column()` on.
#pragma once
#include "attention.cuh"

DEVICE int own_lane() { return threadIdx.x % 32; }
DEVICE int first_column() { return blockIdx.y * COLUMNS; }

struct Place {
    int batch, head, position;

    DEVICE T* in(const Heads& heads) const { return heads.row(batch, head, position); }
};

DEVICE float dot(const T* a, const T* b, int width) {
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < width; i++) sum += load_value(a + i) * load_value(b + i);
    return sum;
}

struct Row {
    float at[COLUMNS / 32] = {};

    DEVICE static int column(int i) { return first_column() + 32 * i + own_lane(); }

    // Adds, for each lane that is `seen`, its `weight` times its row of `rows`.
    DEVICE void add(bool seen, float weight, const T* rows, i64 stride, int width) {
#pragma unroll 1
        for (u32 left = __ballot_sync(ALL_LANES, seen); left != 0; left &= left - 1) {
            const int lane = __ffs(left) - 1;
            const float factor = __shfl_sync(ALL_LANES, weight, lane);
            EACH(i, COLUMNS / 32)
                if (column(i) < width) at[i] += factor * load_value(rows + lane * stride + column(i));
        }
    }

    DEVICE void save(T* to, int width, float factor) const {
        EACH(i, COLUMNS / 32)
            if (column(i) < width) store_value(to + column(i), at[i] * factor);
    }
};

struct Score {
    bool seen, kept = false;
    float value = -infinity();

    DEVICE Score(const Attention& a, int batch, int head, int query, int key) {
        const float term = a.may_see(query, key) ? a.term(batch, head, query, key) : -infinity();
        seen = term != -infinity();
        if (!seen) return;
        value = a.scale * dot(a.q.row(batch, head, query), a.k.row(batch, head / a.group(), key), a.width) + term;
        kept = a.dropout.keeps(a.element(batch, head, query, key));
    }
};

// One query's weight for one key, if it is kept, and the gradient of their score.
struct Pair : Score {
    float weight = 0, dscore = 0;

    DEVICE Pair(const Attention& a, const AttentionGrads& g, int batch, int head, int query, int key, float row_dot)
        : Score(a, batch, head, query, key) {
        if (!seen) return;
        weight = expf(value - a.log_sums[a.first_query(batch, head) + query]);
        const float dweight = dot(g.dout.row(batch, head, query), a.v.row(batch, head / a.group(), key), a.width);
        dscore = weight * ((kept ? dweight * a.dropout.gain : 0) - row_dot);
        if (!kept) weight *= 0;
    }
};

// Calls `visit(first)` for each 32 of the positions below `count` that lie from `least` to `most`.
template <class Visit> DEVICE void for_each_32(int least, int most, int count, Visit visit) {
#pragma unroll 1
    for (int first = max(least, 0); first < count && first <= most; first += 32) visit(first);
}

DEVICE void attend_row(const Attention& a, Place at) {
    Row out;
    float largest = LOWEST_FLOAT, sum = 0;
    for_each_32(at.position + a.least_offset, at.position + a.most_offset, a.keys, [&](int first) {
        const Score score(a, at.batch, at.head, at.position, first + own_lane());
        const float before = largest;
        largest = fmaxf(largest, warp_max(score.value));
        const float factor = expf(before - largest), weight = expf(score.value - largest);
        sum = sum * factor + warp_sum(weight);
        EACH(i, COLUMNS / 32) out.at[i] *= factor;
        out.add(score.seen, score.kept ? weight : 0, a.v.row(at.batch, at.head / a.group(), first), a.v.row_stride,
                a.width);
    });
    out.save(at.in(a.out), a.width, sum == 0 ? 0 : a.dropout.gain / sum);
    if (own_lane() == 0 && blockIdx.y == 0)
        a.log_sums[a.first_query(at.batch, at.head) + at.position] = sum == 0 ? infinity() : largest + logf(sum);
}

// Gives `dout . out`.
DEVICE float query_grad_row(const Attention& a, const AttentionGrads& g, Place at) {
    Row dq;
    const float row_dot = dot(at.in(g.dout), at.in(a.out), a.width);
    for_each_32(at.position + a.least_offset, at.position + a.most_offset, a.keys, [&](int first) {
        const Pair pair(a, g, at.batch, at.head, at.position, first + own_lane(), row_dot);
        dq.add(pair.seen, pair.dscore, a.k.row(at.batch, at.head / a.group(), first), a.k.row_stride, a.width);
    });
    dq.save(at.in(g.dq), a.width, a.scale);
    return row_dot;
}

DEVICE void key_grad_row(const Attention& a, const AttentionGrads& g, Place at) {
    Row dk, dv;
#pragma unroll 1
    for (int head = at.head * a.group(); head < (at.head + 1) * a.group(); head++) {
        for_each_32(at.position - a.most_offset, at.position - a.least_offset, a.queries, [&](int first) {
            const int query = first + own_lane();
            const float row_dot = query < a.queries ? g.row_dots[a.first_query(at.batch, head) + query] : 0;
            const Pair pair(a, g, at.batch, head, query, at.position, row_dot);
            dv.add(pair.seen, pair.weight, g.dout.row(at.batch, head, first), g.dout.row_stride, a.width);
            dk.add(pair.seen, pair.dscore, a.q.row(at.batch, head, first), a.q.row_stride, a.width);
        });
    }
    dk.save(at.in(g.dk), a.width, a.scale);
    dv.save(at.in(g.dv), a.width, a.dropout.gain);
}
