// The products of `attention_tiled.cu` for rows of floats: by FMA, in TF32, or in split TF32, which is as accurate as
// floats. D is a multiple of 32.
//
// A sum may take its terms in any order, and a product's columns may come in any order. Both are chosen so that
// one product's result is the next one's left factor as it stands, and so that every read moves 16 bytes and
// meets no bank twice. Of each 32 columns, a lane then owns the 8 from `8 * lane_place()` on, in the rows
// `lane_quad()` and `lane_quad() + 8`.
#pragma once

// How many held rows take or skip a tile together.
constexpr int TEAM_ROWS = 16;
constexpr int PITCH = D + 4;

struct Tile {
    alignas(16) float at[ROWS][PITCH];

    // Fills with zeros past `rows` rows and `width` columns.
    DEVICE void start_load(const float* from, i64 stride, int rows, int width) {
        EACH(i, (8 * ROWS + THREADS - 1) / THREADS) {
            int row = (i * THREADS + threadIdx.x) / 8, column = threadIdx.x % 8 * 4;
            if (8 * ROWS < THREADS && row >= ROWS) return;
            const float* source = from + row * stride + column;
            EACH(c, D / 32)
                start_copy<4>(&at[row][column + 32 * c], source + 32 * c, row < rows && column + 32 * c < width);
        }
    }
};

// Waits for the block's copies, but for the LATEST groups.
template <int LATEST> DEVICE void share_copies() {
    finish_copy_groups<LATEST>();
    __syncthreads();
}

// The first of the 4 columns that are this lane's `piece`-th.
DEVICE int piece_column(int piece) { return piece / 2 * 32 + lane_place() * 8 + piece % 2 * 4; }

struct Parking {
    Floats at[HELD == IN_SHARED ? D / 8 * THREADS : 1];
};

// A warp's 16 rows. Those past the end repeat the last.
struct Held {
    const float* lines[2];
    int width;
    Floats registers[HELD == IN_REGISTERS ? D / 8 : 1];
    Floats* parked;

    DEVICE Held(Parking& parking, const float* from, i64 stride, int rows, int width)
        : width(width), parked(parking.at + (HELD == IN_SHARED ? threadIdx.x : 0)) {
        EACH(half, 2) lines[half] = from + min(own_warp() * 16 + lane_quad() + 8 * half, rows - 1) * stride;
        EACH(step, HELD == IN_GLOBAL ? 0 : D / 8)
            (HELD == IN_SHARED ? parked[step * THREADS] : registers[step]) = read_factor(step);
    }

    DEVICE Floats read(int half, int column) const {
        return column < width ? load<4>(lines[half] + column) : splat<4>(0.0f);
    }

    DEVICE Floats read_factor(int step) const {
        const Floats upper = read(0, piece_column(step / 2)), lower = read(1, piece_column(step / 2));
        const int i = step % 2 * 2;
        return {{upper[i], lower[i], upper[i + 1], lower[i + 1]}};
    }

    // The left factor of one `mma`.
    DEVICE Floats operator[](int step) const {
        return HELD == IN_GLOBAL ? read_factor(step) : HELD == IN_SHARED ? parked[step * THREADS] : registers[step];
    }
};

// Held rows and products are ready at once.
template <class... Rows> DEVICE void fetch(Rows&...) {}
template <int LATEST, class Sums> DEVICE void finish(Sums&) {}

DEVICE void start_products(Scores& scores, const Held& held, const Tile& tile) {
    scores = {};
#if METHOD == FMA
#pragma unroll 2
    for (int column = 0; column < held.width; column += 4) {
        const Floats left[2] = {held.read(0, column), held.read(1, column)};
        Scores::each([&](int n, int i) {
            const Floats right = load<4>(&tile.at[Scores::tile_row(n, i)][column]);
            EACH(j, 4) scores.at[n][i] += left[i / 2][j] * right[j];
        });
    }
#else
    constexpr int UNROLLED = HELD == IN_GLOBAL ? 2 : D / 16;
#pragma unroll 1
    for (int first = 0; first < D / 16; first += UNROLLED) {
        EACH(offset, UNROLLED) {
            const int piece = HELD == IN_GLOBAL ? first + offset : offset;
            Floats right[ROWS / 8];
            EACH(n, ROWS / 8) right[n] = load<4>(&tile.at[8 * n + lane_quad()][piece_column(piece)]);
            EACH(i, 2) {
                const Floats left = held[2 * piece + i];
                EACH(n, ROWS / 8)
                    multiply_add<METHOD == SPLIT_TF32>(scores.at[n], left, right[n][2 * i], right[n][2 * i + 1]);
            }
        }
    }
#endif
}

// For each held row, a weighted sum of the tiles' rows.
struct Mixture {
    Floats at[COLUMNS / 32][4] = {};

    DEVICE void start_adding(const Scores& weights, const Tile& tile) {
        const int first = COLUMNS == D ? 0 : first_column();
        EACH(n, ROWS / 8) {
#if METHOD == FMA
#pragma unroll 1
            for (int place = 0; place < 4; place++) {
                EACH(i, 4) {
                    const float weight = __shfl_sync(ALL_LANES, weights.at[n][i], place, 4);
                    EACH(piece, COLUMNS / 16) {
                        const Floats right = load<4>(&tile.at[8 * n + 2 * place + i % 2][first + piece_column(piece)]);
                        EACH(j, 4) at[piece / 2][j][i / 2 * 2 + piece % 2] += weight * right[j];
                    }
                }
            }
#else
            const Floats left = {{weights.at[n][0], weights.at[n][2], weights.at[n][1], weights.at[n][3]}};
            EACH(c, COLUMNS / 32) {
                const float* even_row = &tile.at[8 * n + 2 * lane_place()][first + 32 * c + 4 * lane_quad()];
                const Floats even = load<4>(even_row), odd = load<4>(even_row + PITCH);
                EACH(j, 4) multiply_add<METHOD == SPLIT_TF32>(at[c][j], left, even[j], odd[j]);
            }
#endif
        }
    }

    DEVICE void scale(int half, float factor) {
        EACH(c, COLUMNS / 32)
            EACH(j, 4)
                EACH(i, 2) at[c][j][2 * half + i] *= factor;
    }

    DEVICE bool has_nan(int half) const {
        bool found = false;
        EACH(c, COLUMNS / 32)
            EACH(j, 4)
                EACH(i, 2) found |= at[c][j][2 * half + i] != at[c][j][2 * half + i];
        return found;
    }

    DEVICE void save(Parking&, float* to, i64 stride, int rows, int width) const {
        EACH(half, 2)
            EACH(piece, COLUMNS / 16) {
                const int row = lane_quad() + 8 * half, column = piece_column(piece);
                Floats values;
                EACH(j, 4) values[j] = at[piece / 2][j][2 * half + piece % 2];
                if (row < rows && column < width) store_whole(to + row * stride + column, values);
            }
    }
};
