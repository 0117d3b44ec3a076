// The products of `attention_tiled.cu` for rows of bf16, by each warp alone or by warpgroups. Both leave a lane the
// same sums. D is a multiple of 64.
#pragma once
#include "tensor_cores_bf16.cuh"

constexpr bool BY_WARPGROUPS = METHOD == BF16_WARPGROUP;
// NVRTC 12.0 and 13.0 may reuse the registers of a warpgroup's left factor while a loop still needs them.
static_assert(HELD == IN_SHARED || !BY_WARPGROUPS);
// How many held rows take or skip a tile together.
constexpr int TEAM_ROWS = BY_WARPGROUPS ? 64 : 16;

// Panels of 64 columns. Within each row of a panel the 16-byte chunks are swizzled, as a warpgroup expects them, which
// also keeps any 8 rows of a chunk in different banks.
template <int COUNT> struct Panels {
    enum { PANEL_BYTES = COUNT * 128 };
    Words chunks[D / 64][COUNT][8];

    DEVICE Words& chunk(int row, int index) { return chunks[index / 8][row][index % 8 ^ row % 8]; }

    // The shared address of a chunk, for `row` and `index` below 8, moved by multiples of 8 rows and of 2 chunks.
    DEVICE u32 address(u32 row, u32 index, int rows_on, int chunks_on) const {
        return shared_address(this) + (row * 128 + ((index ^ row % 8) * 16 ^ chunks_on % 8 * 16)) + rows_on * 128 +
               chunks_on / 8 * PANEL_BYTES;
    }

    // Fills with zeros past `rows` rows and `width` columns.
    DEVICE void start_load(const bf16* from, i64 stride, int rows, int width) {
        constexpr int STEP = THREADS / 8;
        const int row = threadIdx.x / 8, index = threadIdx.x % 8;
        Words* to = &chunk(row % COUNT, index);
        from += row * stride + 8 * index;
        EACH(i, (COUNT + STEP - 1) / STEP) {
            if (COUNT % STEP != 0 && row + i * STEP >= COUNT) return;
            EACH(panel, D / 64)
                start_copy<8>(reinterpret_cast<bf16*>(to + 8 * (panel * COUNT + i * STEP)), from + 64 * panel,
                              i * STEP < rows - row && 64 * panel < width - 8 * index);
            from += STEP * stride;
        }
    }
};

using Tile = Panels<ROWS>;
using Parking = Panels<BLOCK_ROWS>;

// Waits for the block's copies, but for the LATEST groups.
template <int LATEST> DEVICE void share_copies() {
    finish_copy_groups<LATEST>();
    if (BY_WARPGROUPS) show_writes_to_warpgroups();
    __syncthreads();
}

// A warp's 16 rows.
struct Held {
    const Parking& parking;
    int warp = own_warp();
    Words registers[HELD == IN_REGISTERS ? D / 16 : 1];

    DEVICE Held(Parking& parking, const bf16* from, i64 stride, int rows, int width) : parking(parking) {
        parking.start_load(from, stride, rows, width);
    }

    DEVICE Words read(int step) const {
        return load_matrices<false>(parking.address(own_lane() % 16, own_lane() / 16, 16 * warp, 2 * step));
    }

    DEVICE void fetch() { EACH(step, D / 16) registers[step] = read(step); }

    // The left factor for 16 columns.
    DEVICE Words operator[](int step) const { return HELD == IN_REGISTERS ? registers[step] : read(step); }
};

// Their copies are the group before those of the first tiles.
template <class... Rows> DEVICE void fetch(Rows&... held) {
    if (HELD != IN_REGISTERS) return;
    share_copies<STAGES - 1>();
    (held.fetch(), ...);
}

// Waits for `sums`, after which at most LATEST others were started.
template <int LATEST, class Sums> DEVICE void finish(Sums& sums) {
    if (BY_WARPGROUPS) finish_warpgroup_products<LATEST>(), pin(sums.at);
}

DEVICE void start_products(Scores& scores, const Held& held, const Tile& tile) {
#if METHOD == BF16_WARPGROUP
    const Descriptor right(shared_address(&tile)), left(shared_address(&held.parking) + held.warp / 4 * 64 * 128);
    open_warpgroup_products();
    EACH(step, D / 16)
        warpgroup_mma<ROWS>(scores.at, left + (step / 4 * Parking::PANEL_BYTES + step % 4 * 32),
                            right + (step / 4 * Tile::PANEL_BYTES + step % 4 * 32), step > 0);
    close_warpgroup_products();
#else
    scores = {};
    const int lane = own_lane();
    EACH(step, D / 16) {
        const Words left = held[step];
        EACH(n, ROWS / 16) {
            const u32 address = tile.address(lane / 16 * 8 + lane % 8, lane / 8 % 2, 16 * n, 2 * step);
            const Words right = load_matrices<false>(address);
            EACH(i, 2) mma(scores.at[2 * n + i], left, right[2 * i], right[2 * i + 1]);
        }
    }
#endif
}

// A lane's two sums in the upper or the lower row, rounded.
DEVICE u32 row_pair(const Floats& sums, int half) { return bf16_pair(sums[2 * half], sums[2 * half + 1]); }

// For each held row, a weighted sum of the tiles' rows.
struct Mixture {
    Floats at[COLUMNS / 8] = {};

    DEVICE void start_adding(const Scores& weights, const Tile& tile) {
        const int skipped = COLUMNS == D ? 0 : first_column() / 64 * Tile::PANEL_BYTES;
        Words left[ROWS / 16];
        EACH(step, ROWS / 16)
            EACH(i, 4) left[step][i] = row_pair(weights.at[2 * step + i / 2], i % 2);
#if METHOD == BF16_WARPGROUP
        const Descriptor right(shared_address(&tile) + skipped);
        pin(left), pin(at);
        open_warpgroup_products();
        EACH(step, ROWS / 16)
            EACH(panel, COLUMNS / 64)
                warpgroup_mma(at + 8 * panel, left[step], right + (panel * Tile::PANEL_BYTES + step * 16 * 128));
        close_warpgroup_products();
#else
        EACH(step, ROWS / 16)
            EACH(c, COLUMNS / 16) {
                const u32 address = tile.address(own_lane() % 16, own_lane() / 16, 16 * step, 2 * c);
                const Words right = load_matrices<true>(address + skipped);
                EACH(i, 2) mma(at[2 * c + i], left[step], right[2 * i], right[2 * i + 1]);
            }
#endif
    }

    DEVICE void scale(int half, float factor) {
        EACH(c, COLUMNS / 8)
            EACH(i, 2) at[c][2 * half + i] *= factor;
    }

    DEVICE bool has_nan(int half) const {
        bool found = false;
        EACH(c, COLUMNS / 8)
            EACH(i, 2) found |= at[c][2 * half + i] != at[c][2 * half + i];
        return found;
    }

    // By way of the warp's own rows of `parking`, so that each store moves 16 bytes.
    DEVICE void save(Parking& parking, bf16* to, i64 stride, int rows, int width) const {
        const int first = 16 * own_warp();
        EACH(c, COLUMNS / 8)
            EACH(half, 2) parking.chunk(first + 8 * half + lane_quad(), c)[lane_place()] = row_pair(at[c], half);
        __syncwarp();
        EACH(i, 4)
            EACH(panel, COLUMNS / 64) {
                const int row = 4 * i + own_lane() / 8, index = 8 * panel + own_lane() % 8;
                if (row >= rows || 8 * index >= width) continue;
                store_values(reinterpret_cast<u32*>(to + row * stride) + 4 * index, parking.chunk(first + row, index));
            }
    }
};
