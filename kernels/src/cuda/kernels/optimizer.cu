// Updates of many parameters. An entry's arrays are the parameter, its gradient and its state, and last
// the parameter's bf16 copy, or null.
#include "batch.cuh"

constexpr int PARAM = 0, GRAD = 1, STATE = 2;

// Calls `rule` on WIDTH neighbours, each as one value from every array, and keeps all but the gradient.
template <int WIDTH, int ARRAYS, class Rule> DEVICE void update_at(float* (&arrays)[ARRAYS], bf16* copy, u64 first, Rule rule) {
    Pack<float, WIDTH> packs[ARRAYS];
#pragma unroll
    for (int array = 0; array < ARRAYS; array++) packs[array] = load<WIDTH>(arrays[array] + first);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        float values[ARRAYS];
#pragma unroll
        for (int array = 0; array < ARRAYS; array++) values[array] = packs[array][i];
        rule(values);
#pragma unroll
        for (int array = 0; array < ARRAYS; array++) packs[array][i] = values[array];
    }
#pragma unroll
    for (int array = 0; array < ARRAYS; array++)
        if (array != GRAD) store_values(arrays[array] + first, packs[array]);
    if (copy) store_values(copy + first, packs[PARAM]);
}

// A thread updates four elements. A step that is skipped writes them back as they are, since the copy may be stale.
template <int COUNT, class Rule> DEVICE void update(const Batch<COUNT>& batch, const bool* skip, Rule given) {
    const auto rule = [given, skips = skip && *skip](float* values) {
        if (!skips) given(values);
    };
    constexpr int ARRAYS = COUNT - 1;
    const u32 entry = batch.entry();
    const u64 first = 4 * batch.thread_in(entry), len = batch.lens[entry];
    float* arrays[ARRAYS];
    bf16* copy = static_cast<bf16*>(batch.arrays[entry][ARRAYS]);
    u64 address_bits = 0;
#pragma unroll
    for (int array = 0; array < ARRAYS; array++) {
        arrays[array] = static_cast<float*>(batch.arrays[entry][array]);
        address_bits |= u64(arrays[array]);
    }
    if (first + 4 <= len && address_bits % 16 == 0) return update_at<4>(arrays, copy, first, rule);
    for (u64 i = first; i < min(first + 4, len); i++) update_at<1>(arrays, copy, i, rule);
}

KERNEL adam(Batch<5> batch, const bool* skip, float step_size, float variance_gain, float mean_rate, float variance_rate,
            float epsilon, float l2, float shrink) {
    update(batch, skip, [=](float* values) {
        float &param = values[PARAM], &mean = values[STATE], &variance = values[STATE + 1];
        const float grad = values[GRAD] + l2 * param;
        mean += mean_rate * (grad - mean);
        variance += variance_rate * (grad * grad - variance);
        param = param * shrink - step_size * mean / (sqrtf(variance) * variance_gain + epsilon);
    });
}

KERNEL momentum(Batch<4> batch, const bool* skip, float rate, float kept, float gain, float l2, bool nesterov) {
    update(batch, skip, [=](float* values) {
        float &param = values[PARAM], &velocity = values[STATE];
        const float grad = values[GRAD] + l2 * param;
        velocity = kept * velocity + gain * grad;
        param -= rate * (nesterov ? grad + kept * velocity : velocity);
    });
}

KERNEL descend(Batch<3> batch, const bool* skip, float rate, float l2) {
    update(batch, skip, [=](float* values) { values[PARAM] -= rate * (values[GRAD] + l2 * values[PARAM]); });
}
