// Random numbers. A thread makes one block of four words, for four neighbouring elements of T.
#include "common.cuh"

DEVICE bool is_whole(const T* array, u64 first, u64 len) { return first + 4 <= len && u64(array) % (4 * sizeof(T)) == 0; }

DEVICE void write_four(T* out, u64 first, u64 len, Pack<float, 4> values) {
    if (is_whole(out, first, len)) return store_values(out + first, values);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (first + i < len) store_value(out + first + i, values[i]);
}

KERNEL uniform(T* out, u64 len, RandomKey key) {
    const Pack<u32, 4> words = random_words(key, global_thread());
    write_four(out, 4 * global_thread(), len, {{unit(words[0]), unit(words[1]), unit(words[2]), unit(words[3])}});
}

KERNEL normal(T* out, u64 len, RandomKey key) {
    const Pack<u32, 4> words = random_words(key, global_thread());
    Pack<float, 4> values;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        const float radius = sqrtf(-2 * logf(1 - unit(words[i])));
        float sine, cosine;
        sincospif(2 * unit(words[i + 1]), &sine, &cosine);
        values[i] = radius * cosine;
        values[i + 1] = radius * sine;
    }
    write_four(out, 4 * global_thread(), len, values);
}

KERNEL dropout(T* out, const T* x, u64 len, float rate, float gain, RandomKey key) {
    const u64 first = 4 * global_thread();
    Pack<float, 4> values;
    if (is_whole(x, first, len)) {
        values = load_values<4>(x + first);
    } else {
#pragma unroll
        for (int i = 0; i < 4; i++) values[i] = first + i < len ? load_value(x + first + i) : 0;
    }
    const Pack<u32, 4> words = random_words(key, global_thread());
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = unit(words[i]) < rate ? 0 : values[i] * gain;
    write_four(out, first, len, values);
}
