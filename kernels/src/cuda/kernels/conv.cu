// The kernels around cuBLAS's part of a convolution, and the direct ones for depthwise convolutions.
// Images are `[batch, height, width, channels]`. A pixel is a place in the output, counted over the batch,
// and its patch is the input cells under its window: `[groups, kernel height, kernel width, channels per group]`.
// Images, patches and weights are stored as T.
#include "rows.cuh"

struct Axis {
    int input, output, kernel, stride, padding, dilation;

    // The input position under a tap of a window, or -1 in the padding.
    DEVICE int cell(int window, int tap) const {
        i64 at = (i64)window * stride + (i64)tap * dilation - padding;
        return at >= 0 && at < input ? (int)at : -1;
    }

    // The window that has an input position under a tap, or -1.
    DEVICE int window(int cell, int tap) const {
        i64 start = (i64)cell + padding - (i64)tap * dilation;
        if (start < 0 || start > (i64)(output - 1) * stride) return -1;
        return (u32)start % stride == 0 ? (int)((u32)start / stride) : -1;
    }
};

struct Conv {
    Axis down, across;
    int in_channels, out_channels, groups;

    DEVICE int taps() const { return down.kernel * across.kernel; }
};

struct Place {
    i64 image;
    int row, column;

    DEVICE Place(i64 index, int height, int width) : image(index / ((i64)height * width)) {
        u32 within = (u32)(index - image * height * width);
        row = within / width, column = within % width;
    }
};

// The input cell under a tap of a pixel's window, or -1.
DEVICE i64 cell_under(const Conv& c, const Place& pixel, int tap_row, int tap_column) {
    int row = c.down.cell(pixel.row, tap_row), column = c.across.cell(pixel.column, tap_column);
    return row < 0 || column < 0 ? -1 : (pixel.image * c.down.input + row) * c.across.input + column;
}

// Calls `visit(pixel, tap)` for each window that covers an input cell.
template <class Visit> DEVICE void for_windows_over(const Conv& c, i64 cell, Visit visit) {
    Place at(cell, c.down.input, c.across.input);
    for (int i = 0; i < c.down.kernel; i++) {
        int row = c.down.window(at.row, i);
        for (int j = 0; row >= 0 && j < c.across.kernel; j++) {
            int column = c.across.window(at.column, j);
            if (column >= 0)
                visit((at.image * c.down.output + row) * c.across.output + column, i * c.across.kernel + j);
        }
    }
}

// In every kernel below, `threadIdx.x` runs along a matrix's row and the rest of the grid down its rows.
DEVICE i64 own_row() { return (i64)blockIdx.x * blockDim.y + threadIdx.y; }

// Writes the patches of `count` pixels from `first` on.
KERNEL conv_unfold(T* patches, const T* x, Conv c, i64 first, i64 count) {
    if (own_row() >= count) return;
    Place pixel(first + own_row(), c.down.output, c.across.output);
    u32 per_group = c.in_channels / c.groups, taps = c.taps(), length = taps * c.in_channels;
    for (u32 at = threadIdx.x * V; at < length; at += blockDim.x * V) {
        u32 run = at / per_group, tap = run % taps, channel = run / taps * per_group + at % per_group;
        i64 cell = cell_under(c, pixel, tap / c.across.kernel, tap % c.across.kernel);
        store_whole(patches + own_row() * length + at,
                    cell < 0 ? splat<V>(0.0f) : Floats(load_values<V>(x + cell * c.in_channels + channel)));
    }
}

// Adds the patches of `count` pixels from `first` on to the `cells` cells from `first_cell` on. Cells of an
// image that starts among these pixels start from zero.
KERNEL conv_fold(T* dx, const T* patches, Conv c, i64 first, i64 count, i64 first_cell, i64 cells) {
    if (own_row() >= cells) return;
    i64 cell = first_cell + own_row(), length = (i64)c.taps() * c.in_channels;
    bool fresh = Place(cell, c.down.input, c.across.input).image * c.down.output * c.across.output >= first;
    int per_group = c.in_channels / c.groups;
    for (int channel = threadIdx.x * V; channel < c.in_channels; channel += blockDim.x * V) {
        T* to = dx + cell * c.in_channels + channel;
        const T* from = patches + channel / per_group * c.taps() * per_group + channel % per_group;
        Floats sum = fresh ? splat<V>(0.0f) : Floats(load_values<V>(to));
        for_windows_over(c, cell, [&](i64 pixel, int tap) {
            if (pixel < first || pixel >= first + count) return;
            Floats terms = load_values<V>(from + (pixel - first) * length + tap * per_group);
            EACH(i, V) sum[i] += terms[i];
        });
        store_whole(to, sum);
    }
}

KERNEL depthwise(T* y, const T* x, const T* weight, Conv c, i64 pixels) {
    if (own_row() >= pixels) return;
    Place pixel(own_row(), c.down.output, c.across.output);
    for (int out = threadIdx.x; out < c.out_channels; out += blockDim.x) {
        const T* taps = weight + (i64)out * c.taps();
        int channel = out / (c.out_channels / c.groups);
        float sum = 0;
        for (int i = 0; i < c.down.kernel; i++) {
            for (int j = 0; j < c.across.kernel; j++) {
                i64 cell = cell_under(c, pixel, i, j);
                if (cell >= 0) sum += load_value(x + cell * c.in_channels + channel) * load_value(taps + i * c.across.kernel + j);
            }
        }
        store_value(y + own_row() * c.out_channels + out, sum);
    }
}

KERNEL depthwise_input_grad(T* dx, const T* dy, const T* weight, Conv c, i64 cells) {
    if (own_row() >= cells) return;
    int outs = c.out_channels / c.groups;
    for (int channel = threadIdx.x; channel < c.in_channels; channel += blockDim.x) {
        float sum = 0;
        for_windows_over(c, own_row(), [&](i64 pixel, int tap) {
            for (i64 out = channel * outs; out < (channel + 1) * outs; out++)
                sum += load_value(dy + pixel * c.out_channels + out) * load_value(weight + out * c.taps() + tap);
        });
        store_value(dx + own_row() * c.in_channels + channel, sum);
    }
}

// `partials` is `[gridDim.y, out channels, taps]`. `blockIdx.x` picks a tap and a run of channels.
KERNEL __launch_bounds__(256)
    depthwise_weight_sums(float* partials, const T* x, const T* dy, Conv c, i64 pixels) {
    int tap = blockIdx.x % c.taps(), out = blockIdx.x / c.taps() * blockDim.x + threadIdx.x;
    int channel = out / (c.out_channels / c.groups), tap_row = tap / c.across.kernel,
        tap_column = tap % c.across.kernel;
    float sum = 0;
    for (i64 pixel = blockIdx.y * blockDim.y + threadIdx.y; out < c.out_channels && pixel < pixels;
         pixel += gridDim.y * blockDim.y) {
        i64 cell = cell_under(c, Place(pixel, c.down.output, c.across.output), tap_row, tap_column);
        if (cell >= 0) sum += load_value(x + cell * c.in_channels + channel) * load_value(dy + pixel * c.out_channels + out);
    }
    sum = sum_down_block<256>(sum);
    if (threadIdx.y == 0 && out < c.out_channels)
        partials[((i64)blockIdx.y * c.out_channels + out) * c.taps() + tap] = sum;
}

KERNEL __launch_bounds__(TOTAL_THREADS)
    conv_weight_totals(float* dweight, const T* partials, int count, i64 length) {
    i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    float total = column_total(partials, count, length, at);
    if (threadIdx.y == 0 && at < length) dweight[at] = total;
}
