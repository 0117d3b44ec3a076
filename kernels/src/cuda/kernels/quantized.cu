// Quantised matrices, in the layout of array/quantized.rs. BITS, IS_NESTED, HAS_MINIMUM and ZERO_POINT give the format.
#include "half.cuh"

constexpr u32 TILE = 16, GROUP = 32, MOST_ROWS = 4, SLICES = 16;
constexpr u32 GROUPS_IN_BLOCK = IS_NESTED ? 8 : 1;
constexpr u32 HEAD_BYTES = TILE * (HAS_MINIMUM ? 4 : 2), FACTOR_BYTES = IS_NESTED ? 2 * TILE : 0;
constexpr u32 GROUP_BYTES = FACTOR_BYTES + TILE * 4 * BITS, BLOCK_BYTES = HEAD_BYTES + GROUPS_IN_BLOCK * GROUP_BYTES;

// One group of one row. The threads of neighbouring rows read neighbouring words.
struct Group {
    u32 words[BITS];
    f32 scales[2], minimum;

    DEVICE Group(const u8* tiles, u64 groups, u64 row, u64 group) {
        const u32 lane = row % TILE;
        const u8* block = tiles + (row / TILE * groups + group) / GROUPS_IN_BLOCK * BLOCK_BYTES;
        const u8* own = block + HEAD_BYTES + group % GROUPS_IN_BLOCK * GROUP_BYTES;
#pragma unroll
        for (u32 i = 0; i < BITS; i++) words[i] = reinterpret_cast<const u32*>(own + FACTOR_BYTES)[i * TILE + lane];
        const f16* head = reinterpret_cast<const f16*>(block);
        scales[0] = scales[1] = widened(head[lane]);
        minimum = HAS_MINIMUM ? widened(head[TILE + lane]) : 0.0f;
#if IS_NESTED
        const f32 first = static_cast<signed char>(own[lane]), second = static_cast<signed char>(own[TILE + lane]);
        scales[0] *= first;
        scales[1] *= HAS_MINIMUM ? first : second;
        minimum *= -second;
#endif
    }

    // The values from `4 * quad`.
    DEVICE Pack<f32, 4> values(u32 quad) const {
#if BITS == 8
        const u32 codes = words[quad] ^ 0x80808080u, zero = 128;
#else
        u32 codes = words[quad % 4] >> quad / 4 * 4 & 0x0f0f0f0fu;
        const u32 zero = ZERO_POINT;
#if BITS > 4
        const u32 before = quad * (BITS - 4);
        codes |= (words[4 + before / 8] >> before % 8 & ((1 << (BITS - 4)) - 1) * 0x01010101u) << 4;
#endif
#endif
        Pack<f32, 4> four;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            // As the low bits of 2^23, a code needs no conversion, which is slow.
            const f32 code = __uint_as_float(0x4b000000u | (codes >> 8 * i & 0xff)) - f32(8388608 + zero);
            four[i] = scales[quad / 4] * code + minimum;
        }
        return four;
    }
};

// Writes the products of `count` rows of `x` with the rows `start..end` of `tiles` into `out`, from `first_column`. A
// block takes a tile, and each thread one row and every SLICES-th group.
KERNEL __launch_bounds__(TILE * SLICES, 1) rows_by_blocks(f32* out, u64 width, u64 first_column, const f32* x, u32 count,
                                                          const u8* tiles, u64 start, u64 end, u64 groups) {
    __shared__ f32 shares[MOST_ROWS][SLICES][TILE];
    const u32 lane = threadIdx.x % TILE, slice = threadIdx.x / TILE;
    const u64 row = (start / TILE + blockIdx.x) * TILE + lane;
    f32 sums[MOST_ROWS] = {};
    for (u64 group = slice; group < groups; group += SLICES) {
        const Group weights(tiles, groups, row, group);
#pragma unroll
        for (u32 quad = 0; quad < GROUP / 4; quad++) {
            const auto values = weights.values(quad);
#pragma unroll
            for (u32 input = 0; input < MOST_ROWS; input++) {
                if (input >= count) continue;
                const auto factors = load<4>(x + (input * groups + group) * GROUP + 4 * quad);
#pragma unroll
                for (int i = 0; i < 4; i++) sums[input] += factors[i] * values[i];
            }
        }
    }
#pragma unroll
    for (u32 input = 0; input < MOST_ROWS; input++) shares[input][slice][lane] = sums[input];
    __syncthreads();
    const u32 input = slice;
    if (input >= count || row < start || row >= end) return;
    f32 sum = 0;
    for (u32 share = 0; share < SLICES; share++) sum += shares[input][share][lane];
    out[input * width + first_column + row - start] = sum;
}

// Fills those of `count` rows of `out` that come from this part: the rows `start..end` of `tiles`, which are those from
// `first` of a matrix of `len`.
KERNEL dequantize(f32* out, u64 count, const u32* index, u64 len, u64 first, const u8* tiles, u64 start, u64 end, u64 groups,
                  Fault* fault) {
    const u64 at = global_thread() / groups, group = global_thread() % groups;
    if (at >= count) return;
    const u64 row = index ? index[at] : at;
    f32* to = out + global_thread() * GROUP;
    if (row >= len) {
        report(fault, BAD_INDEX, u32(row), len);
        for (u32 i = 0; i < GROUP; i++) to[i] = 0;
    }
    if (row < first || row - first >= end - start) return;
    const Group weights(tiles, groups, start + row - first, group);
#pragma unroll
    for (u32 quad = 0; quad < GROUP / 4; quad++) store_values(to + 4 * quad, weights.values(quad));
}
