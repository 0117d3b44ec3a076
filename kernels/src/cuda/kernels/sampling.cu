// Choosing a token by its logit (ops/sampling.rs). A choice is the token, and whether the logits were finite.
#include "common.cuh"

// Of the one block that each kernel but `weigh_tokens` has.
constexpr u32 THREADS = WARP * WARP;

// `banned` has `count + 1` bounds of sequences within itself. `marks` is a workspace, with one for each logit.
KERNEL __launch_bounds__(THREADS) penalize(float* out, bool* marks, const float* __restrict__ logits, u32 vocabulary,
                                           const u32* __restrict__ tokens, u64 len, float repetition, u64 ngram,
                                           const u32* __restrict__ banned, u64 count) {
    for (u32 token = threadIdx.x; token < vocabulary; token += THREADS) out[token] = logits[token], marks[token] = false;
    __syncthreads();
    // Threads that have the same token write the same value.
    for (u64 i = threadIdx.x; i < len; i += THREADS)
        if (const u32 token = tokens[i]; token < vocabulary)
            out[token] = logits[token] < 0 ? logits[token] * repetition : logits[token] / repetition;

    const auto mark_if_next = [&](const u32* sequence, u64 size) {
        if (size == 0 || size - 1 > len || sequence[size - 1] >= vocabulary) return;
        for (u64 i = 0; i < size - 1; i++)
            if (sequence[i] != tokens[len - (size - 1) + i]) return;
        marks[sequence[size - 1]] = true;
    };
    if (ngram <= len)
        for (u64 i = threadIdx.x; i <= len - ngram; i += THREADS) mark_if_next(tokens + i, ngram);
    for (u64 i = threadIdx.x; i < count; i += THREADS) mark_if_next(banned + banned[i], banned[i + 1] - banned[i]);
    __syncthreads();

    u32 marked = 0;
    for (u32 token = threadIdx.x; token < vocabulary; token += THREADS) marked += marks[token];
    marked = block_reduce(marked, 0u, Sum());
    if (marked == 0 || marked == vocabulary) return;
    for (u32 token = threadIdx.x; token < vocabulary; token += THREADS)
        if (marks[token]) out[token] = -infinity();
}

// The greedy choice, and its logit.
KERNEL __launch_bounds__(THREADS)
    find_top_token(u32* choice, float* highest, const float* __restrict__ logits, u32 vocabulary) {
    float own = -infinity();
    u32 best = 0;
#pragma unroll 8
    for (u32 token = threadIdx.x; token < vocabulary; token += THREADS) {
        const float logit = logits[token];
        if (logit > own) best = token;
        own = maximum(own, logit);
    }
    const float top = block_max(own);
    best = block_reduce(own == top ? best : vocabulary, vocabulary, Min());
    if (threadIdx.x == 0) *highest = top, choice[0] = isfinite(top) ? best : 0, choice[1] = isfinite(top);
}

// In doubles, so that the weights are rounded as the CPU's are.
KERNEL weigh_tokens(float* weights, const float* logits, u64 count, const float* highest, double temperature) {
    const u64 i = global_thread();
    if (i < count) weights[i] = float(exp(double(float(double(logits[i] - *highest) / temperature))));
}

// Those below `least` count as 0. Every thread must call the methods, and gets their result.
struct Weights {
    const float* values;
    u32 count;
    double least;

    // Each warp adds up one part of the range, and each lane gets the sum of the part with its number.
    DEVICE double part_sum(u32 start, u32 end, u32 part) const {
        __shared__ double sums[WARP];
        const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, stop = min(start + (warp + 1) * part, end);
        double sum = 0;
#pragma unroll 8
        for (u32 i = start + warp * part + lane; i < stop; i += WARP) sum += values[i] >= least ? values[i] : 0.0f;
        sum = warp_reduce(sum, Sum());
        __syncthreads();
        if (lane == 0) sums[warp] = sum;
        __syncthreads();
        return sums[lane];
    }

    // The first position with a weight at which the running sum reaches this share of the total. Each round keeps one
    // of 32 parts of the range.
    DEVICE u32 reaching(double share) const {
        const u32 lane = threadIdx.x % WARP;
        u32 start = 0, end = count;
        double before = 0, goal = -1;
        while (end - start > 1) {
            const u32 part = (end - start + WARP - 1) / WARP;
            const double sum = part_sum(start, end, part);
            double through = sum;
#pragma unroll
            for (u32 distance = 1; distance < WARP; distance *= 2) {
                const double earlier = __shfl_up_sync(ALL_LANES, through, distance);
                if (lane >= distance) through += earlier;
            }
            if (goal < 0) goal = share * __shfl_sync(ALL_LANES, through, WARP - 1);
            const u32 weighty = __ballot_sync(ALL_LANES, sum > 0);
            const u32 reached = weighty & __ballot_sync(ALL_LANES, before + through >= goal);
            // Rounding may leave the last part short of the goal.
            const u32 kept = reached ? __ffs(reached) - 1 : 31 - __clz(weighty | 1);
            const double passed = __shfl_sync(ALL_LANES, through, (kept + WARP - 1) % WARP);
            before += kept > 0 ? passed : 0;
            start += kept * part, end = min(start + part, end);
        }
        return start;
    }
};

// `tokens` has the token of each weight, unless they are in order.
KERNEL __launch_bounds__(THREADS) pick_token(u32* choice, const float* weights, const u32* tokens, u32 count,
                                             double top_p, double min_p, double uniform) {
    if (!choice[1]) return;
    if (top_p < 1) count = Weights{weights, count, 0}.reaching(top_p) + 1;
    const u32 position = Weights{weights, count, min_p}.reaching(uniform);
    if (threadIdx.x == 0) choice[0] = tokens ? tokens[position] : position;
}
