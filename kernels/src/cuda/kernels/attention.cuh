// The arguments that all attention kernels take. T is the type of all `Heads`.
#pragma once
#include "rows.cuh"

// `[batch, heads, positions, width]` with packed rows.
struct Heads {
    T* data;
    i64 batch_stride, head_stride, row_stride;

    DEVICE T* row(int batch, int head, int position = 0) const {
        return data + batch * batch_stride + head * head_stride + position * row_stride;
    }
};

// `[batch, heads, queries, keys]`, or nothing if `data` is null.
template <class Value> struct Pairs {
    Value* data;
    i64 strides[4];

    DEVICE Value& at(int batch, int head, int query, int key) const {
        return data[batch * strides[0] + head * strides[1] + query * strides[2] + key * strides[3]];
    }
};

struct Dropout {
    RandomKey key;
    // A weight is dropped if the top 24 bits of its word are less. Without dropout it is 0, and the gain 1.
    u32 threshold;
    float gain;

    DEVICE bool keeps(u64 element) const {
        if (threshold == 0) return true;
        const Pack<u32, 4> words = random_words(key, element / 4);
        const u32 even = element & 2 ? words[2] : words[0], odd = element & 2 ? words[3] : words[1];
        return (element & 1 ? odd : even) >> 8 >= threshold;
    }

    // `keeps` of 16 elements, in the low bits.
    DEVICE u32 keeps_16(u64 first) const {
        u32 bits = 0;
        auto draw = [&](int block) {
            const Pack<u32, 4> words = random_words(key, first / 4 + block);
            EACH(i, 4) bits |= u32(words[i] >> 8 >= threshold) << (4 * block + i);
        };
        EACH(block, 4) draw(block);
        if (first % 4 != 0) draw(4);
        return bits >> first % 4;
    }
};

struct Attention {
    Heads q, k, v, out;
    float* log_sums;
    Pairs<const bool> mask;
    Pairs<const float> bias;
    Dropout dropout;
    int batch, heads, key_heads, queries, keys, width;
    // A query sees only the keys with `least_offset <= key - query <= most_offset`.
    int least_offset, most_offset;
    float scale;

    DEVICE int group() const { return heads / key_heads; }
    DEVICE i64 first_query(int batch, int head) const { return ((i64)batch * heads + head) * queries; }
    DEVICE u64 element(int batch, int head, int query, int key) const {
        return u64(first_query(batch, head) + query) * keys + key;
    }

    DEVICE bool may_see(int query, int key) const {
        return query < queries && key < keys && key - query >= least_offset && key - query <= most_offset;
    }

    // What is added to the score of a pair that `may_see` allows. Minus infinity hides the key.
    DEVICE float term(int batch, int head, int query, int key) const {
        if (mask.data && !mask.at(batch, head, query, key)) return -infinity();
        return bias.data ? bias.at(batch, head, query, key) : 0;
    }
};

// The rows of the result that one launch makes: ranges of the batch, the heads and the positions.
struct Part {
    int first[3], count[3];
    // How many heads the cache holds at once.
    int bunch;
};

struct AttentionGrads {
    Heads dout, dq, dk, dv;
    // Both are laid out like the log sums. The queries' kernel leaves here, for the keys' kernel, `dout . out` and the
    // log sums in the unit of its scores.
    float *row_dots, *shifts;
    // The bias's kernel adds the scores' gradients to this, which has the sizes of its part and packed rows.
    Pairs<float> dscores;

    DEVICE float& dscore(const Part& part, int batch, int head, int query, int key) const {
        return dscores.at(batch - part.first[0], head - part.first[1], query - part.first[2], key);
    }
};
