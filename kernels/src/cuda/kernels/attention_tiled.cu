// Flash attention. Each warp holds 16 rows (queries, or keys for the keys' gradients) while the block streams tiles of
// the other side through shared memory. The products are in `attention_f32.cuh` and `attention_bf16.cuh`.
//
//   PASS      Which kernel is compiled: the output's, or that of the gradient for queries, keys and values, or bias
//   METHOD    What multiplies
//   D         The width, rounded up. Rows are 16-byte aligned
//   COLUMNS   How many of them a block makes; the others fall to the blocks along y
//   WARPS     Of a block, of which BLOCKS should fit a multiprocessor
//   ROWS      Of a tile, of which there are STAGES for each streamed array
//   HELD      Where a warp keeps its rows
//   SHARED    The bytes of shared memory
//   EXTRAS    Whether there may be a mask, a bias, dropout, or a scale that is not positive
#define OUTPUT 0
#define QUERY_GRAD 1
#define KEY_GRAD 2
#define BIAS_GRAD 3

#define FMA 0
#define TF32 1
#define SPLIT_TF32 2
#define BF16_WARP 3
#define BF16_WARPGROUP 4

#define IN_REGISTERS 0
#define IN_SHARED 1
#define IN_GLOBAL 2

#include "attention_rows.cuh"
#include "tensor_cores.cuh"

constexpr int THREADS = 32 * WARPS, BLOCK_ROWS = 16 * WARPS;
constexpr float LOG2_E = 1.4426950408889634f;

// One number for each held row and each row of a tile.
struct Scores {
    Floats at[ROWS / 8];

    // Calls `visit(n, i)` for each `at[n][i]`. Its held row is `lane_quad() + 8 * (i / 2)`.
    template <class Visit> DEVICE static void each(Visit visit) {
        EACH(n, ROWS / 8)
            EACH(i, 4) visit(n, i);
    }

    DEVICE static int tile_row(int n, int i) { return 8 * n + 2 * lane_place() + i % 2; }
};

#if METHOD >= BF16_WARP
#include "attention_bf16.cuh"
#else
#include "attention_f32.cuh"
#endif

struct Shared {
    Tile tiles[STAGES][2];
    Parking parking[PASS == OUTPUT ? 1 : 2];
#if PASS == KEY_GRAD
    Pack<float, 2> shifts[STAGES][ROWS / 2], row_dots[STAGES][ROWS / 2];
#endif
};
static_assert(sizeof(Shared) <= SHARED);

DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(shared_memory()); }

// Where the products are quick, a score stays a bare product until one FMA scales and shifts it for `exp2`.
constexpr bool BARE = METHOD >= BF16_WARP && !EXTRAS;

DEVICE float as_shift(const Attention& a, float score) { return BARE ? score * (a.scale * LOG2_E) : score; }
DEVICE float exp_of_shift(float shift) { return fast_exp2(BARE ? shift : shift * LOG2_E); }
DEVICE float weight_of(const Attention& a, float score, float shift) {
    return exp_of_shift(as_shift(a, score) - shift);
}

DEVICE float quad_sum(float value) { return warp_reduce<4>(value, Sum()); }
DEVICE float quad_max(float value) {
    return warp_reduce<4>(value, [](float a, float b) { return fmaxf(a, b); });
}

// The rows that a block and a warp hold. Heads go in bunches that stay in the cache, and within a bunch the blocks
// with the most causal work start first.
struct Share {
    int batch, head, block_first, first, end;
    // Held row `i` meets the streamed rows from `i + least` to `i + most`, of which there are `streamed` in all.
    int least, most, streamed;

    DEVICE Share(const Attention& a, const Part& part) {
        const int blocks = (part.count[2] + BLOCK_ROWS - 1) / BLOCK_ROWS;
        const int bunch_first = blockIdx.x / (part.bunch * blocks) * part.bunch;
        const int within = blockIdx.x % (part.bunch * blocks);
        const int size = min(part.bunch, part.count[0] * part.count[1] - bunch_first);
        const int index = bunch_first + within % size, rank = within / size;
        batch = part.first[0] + index / part.count[1], head = part.first[1] + index % part.count[1];
        block_first = part.first[2] + (PASS == KEY_GRAD ? rank : blocks - 1 - rank) * BLOCK_ROWS;
        first = block_first + own_warp() * 16, end = part.first[2] + part.count[2];
        if (PASS == KEY_GRAD) least = -a.most_offset, most = -a.least_offset, streamed = a.queries;
        else least = a.least_offset, most = a.most_offset, streamed = a.keys;
    }

    DEVICE int row(int half) const { return first + lane_quad() + 8 * half; }

    DEVICE Held hold(const Heads& from, int width, int lot) const {
        const T* rows = from.row(batch, head, block_first);
        return Held(shared().parking[lot], rows, from.row_stride, end - block_first, width);
    }

    DEVICE void save(const Mixture& mixture, const Heads& to, int width, int lot) const {
        mixture.save(shared().parking[lot], to.row(batch, head, first) + first_column(), to.row_stride, end - first,
                     width - first_column());
    }

    // Calls `start_load(stage, head, tile)` ahead of `visit(stage, head, tile)` for each of `heads` and the first
    // row of each tile that the held rows meet. `arrived` is called once the held rows can be read.
    template <class Load, class Arrived, class Visit>
    DEVICE void stream(int heads, Load start_load, Arrived arrived, Visit visit) const {
        const int begin = max(block_first + least, 0) / 8 * 8;
        const int stop = min(streamed, min(block_first + BLOCK_ROWS, end) + most);
        struct Cursor {
            int stage, head, tile;
        } ahead = {0, 0, begin}, at = ahead;
        auto is_valid = [&](const Cursor& c) { return c.tile < stop; };
        auto advance = [&](Cursor& c) {
            c.stage = c.stage == STAGES - 1 ? 0 : c.stage + 1, c.tile += ROWS;
            if (PASS == KEY_GRAD && c.tile >= stop && ++c.head < heads) c.tile = begin;
        };
        auto load_next = [&] {
            if (is_valid(ahead)) start_load(ahead.stage, ahead.head, ahead.tile), advance(ahead);
            close_copy_group();
        };
        close_copy_group();
        EACH(i, STAGES - 1) load_next();
        arrived();
        const int team_first = first - (first - block_first) % TEAM_ROWS;
        for (; is_valid(at); advance(at)) {
            share_copies<STAGES - 2>();
            load_next();
            if (team_first < end && at.tile < team_first + TEAM_ROWS + most && at.tile + ROWS > team_first + least)
                visit(at.stage, at.head, at.tile);
        }
        // The results may leave through shared memory.
        share_copies<0>();
    }

    // Turns products into scores, which are minus infinity where hidden.
    DEVICE void make_scores(Scores& scores, const Attention& a, int query_head, int tile) const {
        if (!BARE) Scores::each([&](int n, int i) { scores.at[n][i] *= a.scale; });
        if (EXTRAS) {
            if (a.bias.data)
                gather(a.bias, query_head, tile, [&](int n, int i, float term) {
                    scores.at[n][i] = term == -infinity() ? term : scores.at[n][i] + term;
                });
            if (a.mask.data)
                gather(a.mask, query_head, tile, [&](int n, int i, bool seen) {
                    if (!seen) scores.at[n][i] = -infinity();
                });
        }
        if (tile >= first + 15 + least && tile + ROWS <= min(streamed, first + most + 1)) return;
        EACH(half, 2) {
            const int own = tile + 2 * lane_place();
            const int from = row(half) + least - own, to = min(streamed, row(half) + most + 1) - own;
            EACH(n, ROWS / 8)
                EACH(j, 2)
                    if (8 * n + j < from || 8 * n + j >= to) scores.at[n][2 * half + j] = -infinity();
        }
    }

    // Calls `visit(n, i, value)` for each score. Places past the end read the last row or column.
    template <class Value, class Visit>
    DEVICE void gather(const Pairs<Value>& pairs, int query_head, int tile, Visit visit) const {
        const i64 held_stride = pairs.strides[PASS == KEY_GRAD ? 3 : 2];
        const i64 stride = pairs.strides[PASS == KEY_GRAD ? 2 : 3];
        EACH(half, 2) {
            const Value* line = &pairs.at(batch, query_head, 0, 0) + min(row(half), end - 1) * held_stride;
            EACH(n, ROWS / 8)
                EACH(j, 2) visit(n, 2 * half + j, line[min(tile + Scores::tile_row(n, j), streamed - 1) * stride]);
        }
    }
};

// Which of a tile's weights dropout keeps. Each lane draws for runs of 16 keys, and the warp deals them out.
struct Kept {
    bool drops;
    u32 bits[(ROWS + 63) / 64] = {};

    DEVICE Kept(const Attention& a, const Share& share, int query_head, int tile)
        : drops(EXTRAS && a.dropout.threshold != 0) {
        EACH(word, (ROWS + 63) / 64) {
#pragma unroll 1
            for (int run = 0; drops && run < (ROWS > 32 ? 2 : 1); run++) {
                const int start = tile + 64 * word + 32 * run, lane = own_lane();
                const int query = PASS == KEY_GRAD ? start + lane : share.first + lane % 16;
                const int key = PASS == KEY_GRAD ? share.first : start + lane / 16 * 16;
                const u32 drawn = a.dropout.keeps_16(a.element(share.batch, query_head, query, key));
                u32 own = 0;
                if (PASS == KEY_GRAD) {
                    EACH(n, 4)
                        EACH(j, 2) {
                            const u32 keys = __shfl_sync(ALL_LANES, drawn, Scores::tile_row(n, j)) >> lane_quad();
                            own |= ((keys & 1) | (keys >> 6 & 4)) << (4 * n + j);
                        }
                } else {
                    EACH(n, 2)
                        EACH(half, 2) {
                            const int source = 16 * n + 8 * half + lane_quad();
                            const u32 keys = __shfl_sync(ALL_LANES, drawn, source) >> 2 * lane_place();
                            own |= ((keys & 3) | (keys >> 4 & 0x30)) << (8 * n + 2 * half);
                        }
                }
                bits[word] |= own << 16 * run;
            }
        }
    }

    // Zeroes the scores that are dropped, and multiplies the rest by `gain`.
    DEVICE void apply(Scores& scores, float gain = 1) const {
        if (!drops) return;
        Scores::each([&](int n, int i) {
            scores.at[n][i] = bits[n / 8] >> (n % 8 * 4 + i) & 1 ? scores.at[n][i] * gain : 0;
        });
    }
};

// A weight of zero does not hide a NaN, so `redo` makes again, without the hidden keys, each row that is `spoiled`.
template <class Redo> DEVICE void repair(const Share& share, const bool (&spoiled)[2], Redo redo) {
    if (!__any_sync(ALL_LANES, spoiled[0] || spoiled[1])) return;
    __syncwarp();
#pragma unroll 1
    for (int row = 0; row < min(16, share.end - share.first); row++)
        if (__any_sync(ALL_LANES, lane_quad() == row % 8 && (row < 8 ? spoiled[0] : spoiled[1])))
            redo(Place{share.batch, share.head, share.first + row});
}

// Streams the keys and values past held queries.
template <class Arrived, class Visit>
DEVICE void for_key_tiles(const Attention& a, const Share& share, Arrived arrived, Visit visit) {
    const T *k = a.k.row(share.batch, share.head / a.group()), *v = a.v.row(share.batch, share.head / a.group());
    auto start_load = [&](int stage, int, int tile) {
        shared().tiles[stage][0].start_load(k + tile * a.k.row_stride, a.k.row_stride, a.keys - tile, a.width);
        shared().tiles[stage][1].start_load(v + tile * a.v.row_stride, a.v.row_stride, a.keys - tile, a.width);
    };
    share.stream(1, start_load, arrived,
                 [&](int stage, int, int tile) { visit(tile, shared().tiles[stage][0], shared().tiles[stage][1]); });
}

#if PASS == OUTPUT

KERNEL __launch_bounds__(THREADS, BLOCKS) attention(Attention a, Part part) {
    const Share share(a, part);
    Held queries = share.hold(a.q, a.width, 0);
    Mixture out;
    float largest[2] = {LOWEST_FLOAT, LOWEST_FLOAT}, sum[2] = {0, 0};
    for_key_tiles(a, share, [&] { fetch(queries); }, [&](int tile, const Tile& keys, const Tile& values) {
        Scores scores;
        start_products(scores, queries, keys);
        const Kept kept(a, share, share.head, tile);
        finish<0>(scores);
        share.make_scores(scores, a, share.head, tile);
        EACH(half, 2) {
            float most = fmaxf(scores.at[0][2 * half], scores.at[0][2 * half + 1]);
            EACH(n, ROWS / 8 - 1) most = fmaxf(most, fmaxf(scores.at[n + 1][2 * half], scores.at[n + 1][2 * half + 1]));
            const float before = largest[half];
            largest[half] = fmaxf(before, as_shift(a, quad_max(most)));
            const float factor = exp_of_shift(before - largest[half]);
            sum[half] *= factor;
            out.scale(half, factor);
        }
        Scores::each([&](int n, int i) {
            sum[i / 2] += scores.at[n][i] = weight_of(a, scores.at[n][i], largest[i / 2]);
        });
        kept.apply(scores);
        out.start_adding(scores, values);
        finish<0>(out);
    });
    bool spoiled[2];
    EACH(half, 2) {
        const float total = quad_sum(sum[half]);
        out.scale(half, total == 0 ? 0 : a.dropout.gain / total);
        // The rounding of a huge shift, which the FMA does not share, could overflow or wipe out every weight.
        spoiled[half] = out.has_nan(half) || (BARE && largest[half] != LOWEST_FLOAT && fabsf(largest[half]) > 1e8f);
        if (lane_place() == 0 && share.row(half) < share.end && blockIdx.y == 0)
            a.log_sums[a.first_query(share.batch, share.head) + share.row(half)] =
                total == 0 ? infinity() : largest[half] * (BARE ? 1 / LOG2_E : 1) + logf(total);
    }
    share.save(out, a.out, a.width, 0);
    repair(share, spoiled, [&](Place at) { attend_row(a, at); });
}

#elif PASS != KEY_GRAD

// The product of two rows, by the four lanes of a quad.
DEVICE float quad_dot(const T* a, const T* b, int width) {
    constexpr int N = 16 / sizeof(T);
    float sum = 0;
#pragma unroll 4
    for (int piece = 0; piece < D / (4 * N); piece++) {
        const int column = (4 * piece + lane_place()) * N;
        if (column >= width) continue;
        const Stored<T, N> left = load_values<N>(a + column), right = load_values<N>(b + column);
        EACH(i, N) sum += left[i] * right[i];
    }
    return quad_sum(sum);
}

// Calls `visit(dscores, tile, keys)` with the gradients of the scores for each tile of keys.
template <class Visit>
DEVICE void for_score_grads(const Attention& a, const AttentionGrads& g, const Share& share, Visit visit) {
    Held queries = share.hold(a.q, a.width, 0), dout = share.hold(g.dout, a.width, 1);
    // The bias's gradient gets no repair, so there a weight that cannot occur marks a hidden key.
    constexpr float HIDDEN = -1;
    float shift[2], row_dot[2];
    auto arrived = [&] {
        const i64 first_query = a.first_query(share.batch, share.head);
        EACH(half, 2) {
            const Place at = {share.batch, share.head, min(share.row(half), share.end - 1)};
            shift[half] = a.log_sums[first_query + at.position] * (BARE ? LOG2_E : 1);
            row_dot[half] = quad_dot(at.in(g.dout), at.in(a.out), a.width);
        }
        EACH(half, 2)
            if (PASS == QUERY_GRAD && lane_place() == 0 && share.row(half) < share.end && blockIdx.y == 0)
                g.shifts[first_query + share.row(half)] = shift[half],
                g.row_dots[first_query + share.row(half)] = row_dot[half];
        fetch(queries, dout);
    };
    for_key_tiles(a, share, arrived, [&](int tile, const Tile& keys, const Tile& values) {
        Scores scores, grads;
        start_products(scores, queries, keys);
        start_products(grads, dout, values);
        const Kept kept(a, share, share.head, tile);
        finish<1>(scores);
        share.make_scores(scores, a, share.head, tile);
        Scores::each([&](int n, int i) {
            float& score = scores.at[n][i];
            score = PASS == BIAS_GRAD && score == -infinity() ? HIDDEN : weight_of(a, score, shift[i / 2]);
        });
        finish<0>(grads);
        kept.apply(grads, a.dropout.gain);
        Scores::each([&](int n, int i) {
            float& weight = scores.at[n][i];
            weight = PASS == BIAS_GRAD && weight == HIDDEN ? 0 : weight * (grads.at[n][i] - row_dot[i / 2]);
        });
        visit(scores, tile, keys);
    });
}

#if PASS == QUERY_GRAD

KERNEL __launch_bounds__(THREADS, BLOCKS) attention_query_grad(Attention a, Part part, AttentionGrads g) {
    const Share share(a, part);
    Mixture dq;
    for_score_grads(a, g, share, [&](const Scores& dscores, int, const Tile& keys) {
        dq.start_adding(dscores, keys);
        finish<0>(dq);
    });
    EACH(half, 2) dq.scale(half, a.scale);
    share.save(dq, g.dq, a.width, 0);
    repair(share, {dq.has_nan(0), dq.has_nan(1)}, [&](Place at) { query_grad_row(a, g, at); });
}

#else

KERNEL __launch_bounds__(THREADS, BLOCKS) attention_bias_grad(Attention a, Part part, AttentionGrads g) {
    const Share share(a, part);
    for_score_grads(a, g, share, [&](const Scores& dscores, int tile, const Tile&) {
        Scores::each([&](int n, int i) {
            const int query = share.row(i / 2), key = tile + Scores::tile_row(n, i);
            if (query < share.end && key < a.keys)
                g.dscore(part, share.batch, share.head, query, key) += dscores.at[n][i];
        });
    });
}

#endif

#else

KERNEL __launch_bounds__(THREADS, BLOCKS) attention_key_grad(Attention a, Part part, AttentionGrads g) {
    const Share share(a, part);
    Held keys = share.hold(a.k, a.width, 0), values = share.hold(a.v, a.width, 1);
    Mixture dk, dv;
    const int first_head = share.head * a.group();
    auto start_load = [&](int stage, int member, int tile) {
        const int head = first_head + member, rows = a.queries - tile, row = threadIdx.x;
        shared().tiles[stage][0].start_load(a.q.row(share.batch, head, tile), a.q.row_stride, rows, a.width);
        shared().tiles[stage][1].start_load(g.dout.row(share.batch, head, tile), g.dout.row_stride, rows, a.width);
        if (row < ROWS) {
            const i64 index = a.first_query(share.batch, head) + tile + (row < rows ? row : 0);
            start_copy<1>(&shared().shifts[stage][row / 2][row % 2], g.shifts + index, row < rows);
            start_copy<1>(&shared().row_dots[stage][row / 2][row % 2], g.row_dots + index, row < rows);
        }
    };
    share.stream(a.group(), start_load, [&] { fetch(keys, values); }, [&](int stage, int member, int tile) {
        const Tile &queries = shared().tiles[stage][0], &dout = shared().tiles[stage][1];
        Scores weights, grads;
        start_products(weights, keys, queries);
        start_products(grads, values, dout);
        const Kept kept(a, share, first_head + member, tile);
        finish<1>(weights);
        share.make_scores(weights, a, first_head + member, tile);
        EACH(n, ROWS / 8) {
            const Pack<float, 2> shift = shared().shifts[stage][4 * n + lane_place()];
            EACH(i, 4) weights.at[n][i] = weight_of(a, weights.at[n][i], shift[i % 2]);
        }
        finish<0>(grads);
        kept.apply(grads, a.dropout.gain);
        EACH(n, ROWS / 8) {
            const Pack<float, 2> row_dot = shared().row_dots[stage][4 * n + lane_place()];
            EACH(i, 4) grads.at[n][i] = weights.at[n][i] * (grads.at[n][i] - row_dot[i % 2]);
        }
        kept.apply(weights);
        dv.start_adding(weights, dout);
        dk.start_adding(grads, queries);
        finish<0>(dv), finish<0>(dk);
    });
    EACH(half, 2) dk.scale(half, a.scale), dv.scale(half, a.dropout.gain);
    share.save(dk, g.dk, a.width, 0);
    share.save(dv, g.dv, a.width, 1);
    repair(share, {dk.has_nan(0) || dv.has_nan(0), dk.has_nan(1) || dv.has_nan(1)},
           [&](Place at) { key_grad_row(a, g, at); });
}

#endif
