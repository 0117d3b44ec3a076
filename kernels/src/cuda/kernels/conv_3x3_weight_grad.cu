// The weight's gradient for a 3 by 3 kernel with stride 1 and padding 1, in TF32 on tensor cores.
//
// Each matrix instruction sums over eight images at one position. So what is read for a position serves all
// the taps that meet it, and products with the padding can be left out.
//
// A block takes 64 input by 64 output channels, and some of the steps. A step is one row of a strip, SPAN
// positions wide, of eight images; steps run down a strip and then on to the next. Each warp takes 16 by 32 of the
// channels. Images have at least two rows.
#include "tensor_cores.cuh"

constexpr int THREADS = 256, IMAGES = 8, CHANNELS = 64;

// How many steps ahead the copies run.
constexpr int AHEAD = 2;

struct Sizes {
    int batch, height, width, ins, outs, steps;
};

// One position of the images. Each image's channels are shuffled so that a warp's read meets no bank twice.
struct Position {
    Floats vectors[IMAGES][CHANNELS / 4];
    DEVICE Floats& at(int image, int vector) { return vectors[image][vector ^ image % 4 * 2]; }
};

// A step reads the input's row before and after its own too.
struct Rings {
    Position x[AHEAD + 3][SPAN + 2], dy[AHEAD + 1][SPAN];
};

struct StripRow {
    int index, row, column, image;

    DEVICE StripRow(const Sizes& s, int index) : index(index), row(index % s.height) {
        int strips = (s.width + SPAN - 1) / SPAN, strip = index / s.height;
        column = strip % strips * SPAN, image = strip / strips * IMAGES;
    }

    DEVICE void advance(const Sizes& s) {
        index++;
        if (++row < s.height) return;
        row = 0, column += SPAN;
        if (column >= s.width) column = 0, image += IMAGES;
    }
};

// Starts to copy a step's row, and MARGIN positions on each side. What lies outside the array arrives as zeros.
template <int MARGIN>
DEVICE void start_row(Position* to, const float* from, const Sizes& s, const StripRow& step, int channels,
                      int first_channel) {
    int vector = threadIdx.x % 16, image = threadIdx.x / 16 % IMAGES, channel = first_channel + 4 * vector;
    bool present = channel < channels && step.image + image < s.batch;
    u32 row = (u32(step.image + image) * s.height + step.row) * s.width * channels + channel;
    EACH(i, SPAN / 2 + MARGIN) {
        int position = 2 * i + threadIdx.x / 128, column = step.column + position - MARGIN;
        bool valid = present && u32(column) < s.width;
        start_copy<4>(&to[position].at(image, vector)[0], from + (row + column * channels), valid);
    }
}

// A lane's N channels of its two images, out of the warp's 8 N channels from `first` on.
template <int N> struct Factor {
    Pack<float, N> of_image[2];

    Factor() = default;
    DEVICE Factor(Position& position, int first) {
        int channel = first + N * lane_quad();
        EACH(i, 2) {
            of_image[i] = load<N>(&position.at(lane_place() + 4 * i, channel / 4)[channel % 4]);
            EACH(j, N) of_image[i][j] = nudged(of_image[i][j]);
        }
    }
};

// A warp's part of the gradient.
struct Part {
    int first_in, first_out;
    Floats sums[3][3][2][2] = {};

    // Adds one step for the kernel's rows from TOP to BOTTOM.
    template <int TOP, int BOTTOM> DEVICE void add(Rings& rings, const StripRow& step, int width) {
        Position *grads = rings.dy[step.index % (AHEAD + 1)], *inputs[3];
        EACH(row, 3) inputs[row] = rings.x[(step.index + row + AHEAD + 2) % (AHEAD + 3)];
        Factor<4> left[SPAN];
        EACH(at, SPAN + 2) {
            if (at < SPAN) left[at] = Factor<4>(grads[at], first_out);
            if ((at == 0 && step.column == 0) || (at == SPAN + 1 && step.column + SPAN >= width)) continue;
            EACH(row, 3) {
                if (row < TOP || row > BOTTOM) continue;
                Factor<2> right(inputs[row][at], first_in);
                EACH(tap, 3) {
                    if (at - tap < 0 || at - tap >= SPAN) continue;
                    const Floats* a = left[at - tap].of_image;
                    EACH(m, 2)
                        EACH(n, 2) {
                            Floats pair = {{a[0][2 * m], a[0][2 * m + 1], a[1][2 * m], a[1][2 * m + 1]}};
                            mma(sums[row][tap][m][n], pair, right.of_image[0][n], right.of_image[1][n]);
                        }
                }
            }
        }
    }
};

// `partials` is `[gridDim.y, outs, 3, 3, ins]`.
KERNEL __launch_bounds__(THREADS, 1) conv_3x3_weight_grad(float* partials, const float* x, const float* dy, Sizes s) {
    extern __shared__ Floats memory[];
    Rings& rings = *reinterpret_cast<Rings*>(memory);
    int in_tiles = (s.ins + CHANNELS - 1) / CHANNELS, first_in = blockIdx.x % in_tiles * CHANNELS,
        first_out = blockIdx.x / in_tiles * CHANNELS;
    int begin = i64(s.steps) * blockIdx.y / gridDim.y, end = i64(s.steps) * (blockIdx.y + 1) / gridDim.y;
    int warp = own_warp();

    StripRow next_x(s, max(begin - 1, 0)), next_dy(s, begin);
    auto start_x = [&] {
        if (next_x.index <= end) start_row<1>(rings.x[next_x.index % (AHEAD + 3)], x, s, next_x, s.ins, first_in);
        next_x.advance(s);
    };
    auto start_step = [&] {
        start_x();
        if (next_dy.index < end) start_row<0>(rings.dy[next_dy.index % (AHEAD + 1)], dy, s, next_dy, s.outs, first_out);
        next_dy.advance(s);
        close_copy_group();
    };
#pragma unroll 1
    while (next_x.index <= begin) start_x();
#pragma unroll 1
    for (int i = 0; i < AHEAD; i++) start_step();

    Part part = {warp % 4 * 16, warp / 4 * 32};
    for (StripRow step(s, begin); step.index < end; step.advance(s)) {
        finish_copy_groups<AHEAD - 1>();
        __syncthreads();
        // Warps start their copies at different times, so that the tensor cores always have work.
        if (warp < 4) start_step();
        if (step.row == 0) part.add<1, 2>(rings, step, s.width);
        else if (step.row == s.height - 1) part.add<0, 1>(rings, step, s.width);
        else part.add<0, 2>(rings, step, s.width);
        if (warp >= 4) start_step();
    }
    finish_copies();

    int in = first_in + part.first_in + 4 * lane_place();
    EACH(m, 2)
        EACH(half, 2) {
            int out = first_out + part.first_out + 4 * lane_quad() + 2 * m + half;
            if (out >= s.outs || in >= s.ins) continue;
            float* to = partials + (i64(blockIdx.y) * s.outs + out) * 9 * s.ins + in;
            EACH(tap, 9) {
                Floats values;
                EACH(i, 4) values[i] = part.sums[tap / 3][tap % 3][m][i % 2][2 * half + i / 2];
                store_whole(to + tap * s.ins, values);
            }
        }
}
