// cuBLAS and cuBLASLt. Matrices are stored by columns. TF32 is computed as f32; bf16 rounds its factors.
#include "stand_in.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum Type { R_32F = 0, R_64F = 1, R_16BF = 14 };
enum Compute { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_16BF = 75, COMPUTE_32F_FAST_TF32 = 77 };

struct Handle {
    Stream* stream = nullptr;
    void* workspace = nullptr;
};

// The nearest bf16, or the even one of two.
float rounded_to_bf16(float value) {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    return value != value ? value : std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

// A batch of matrices as they are multiplied, after any transposition.
struct Matrices {
    const void* address;
    int type;
    bool transposed;
    int64_t rows, columns, pitch, batch_stride = 0;

    int64_t element_bytes() const { return type == R_64F ? 8 : type == R_32F ? 4 : 2; }

    char* at(int64_t batch, int64_t row, int64_t column) const {
        return (char*)address + element_bytes() * (batch * batch_stride + (transposed ? column + row * pitch : row + column * pitch));
    }

    double get(int64_t batch, int64_t row, int64_t column) const {
        const char* from = at(batch, row, column);
        return type == R_64F ? *(double*)from : type == R_32F ? *(float*)from : std::bit_cast<float>(uint32_t(*(uint16_t*)from) << 16);
    }

    void set(int64_t batch, int64_t row, int64_t column, double value) const {
        char* to = at(batch, row, column);
        if (type == R_64F) *(double*)to = value;
        else if (type == R_32F) *(float*)to = value;
        else *(uint16_t*)to = std::bit_cast<uint32_t>(rounded_to_bf16(value)) >> 16;
    }

    bool is_valid(int64_t batch) const {
        if (rows < 1 || columns < 1 || pitch < (transposed ? columns : rows)) return false;
        return on_device(address, at(batch - 1, rows - 1, columns - 1) + element_bytes() - (char*)address);
    }
};

// out = alpha * a b + beta * c + bias, with one bias of the result's type for each row.
struct Product {
    Matrices a, b, c, out;
    int64_t batch = 1;
    int compute_type = COMPUTE_32F;
    const void* bias = nullptr;
    bool makes_bias = false;  // Whether `bias` gets the sum of each column of b instead.

    Matrices biases() const {
        const int64_t count = makes_bias ? out.columns : out.rows;
        return {bias, out.type, false, count, 1, count};
    }

    double factor(double value) const { return compute_type == COMPUTE_32F_FAST_16BF ? rounded_to_bf16(value) : value; }

    // The rows of the table in the documentation of `cublasGemmEx` that omega uses.
    bool is_supported() const {
        if (a.type != b.type || c.type != out.type) return false;
        if (a.type == R_16BF) return compute_type == COMPUTE_32F && out.type != R_64F;
        return a.type == out.type && (a.type == R_64F) == (compute_type == COMPUTE_64F);
    }

    void compute(double alpha, double beta) const {
        std::vector<double> left(a.rows * a.columns), sums(out.rows);
        for (int64_t i = 0; i < batch; i++) {
            for (int64_t term = 0; term < a.columns; term++)
                for (int64_t row = 0; row < a.rows; row++) left[term * a.rows + row] = factor(a.get(i, row, term));
            for (int64_t column = 0; column < out.columns; column++) {
                std::fill(sums.begin(), sums.end(), 0.0);
                for (int64_t term = 0; term < a.columns; term++) {
                    const double right = factor(b.get(i, term, column));
                    for (int64_t row = 0; row < out.rows; row++) sums[row] += left[term * a.rows + row] * right;
                }
                for (int64_t row = 0; row < out.rows; row++) {
                    const double old = beta == 0 ? 0 : beta * c.get(i, row, column);
                    out.set(i, row, column, alpha * sums[row] + old + (bias && !makes_bias ? biases().get(0, row, 0) : 0));
                }
                double total = 0;
                for (int64_t term = 0; makes_bias && term < b.rows; term++) biases().set(0, column, 0, total += b.get(i, term, column));
            }
        }
    }

    int submit(Stream* stream, const void* alpha, const void* beta) const {
        if (!stream || stream->device != current_device) return refuse(NOT_INITIALIZED, "cuBLAS has the wrong stream");
        if (!is_supported()) return refuse(NOT_SUPPORTED, "cuBLAS has no product of these types");
        for (const Matrices& matrices : {a, b, c, out})
            if (!matrices.is_valid(batch))
                return refuse(INVALID_VALUE, "a matrix has too short a leading dimension, or overhangs its allocation");
        if (bias && !biases().is_valid(1)) return refuse(INVALID_VALUE, "the bias is too short");
        const auto number = [&](const void* at) { return compute_type == COMPUTE_64F ? *(double*)at : *(float*)at; };
        stream->submit([*this, alpha = number(alpha), beta = number(beta)] { compute(alpha, beta); });
        return SUCCESS;
    }
};

bool is_single(int compute) {
    return compute == COMPUTE_32F || compute == COMPUTE_32F_FAST_16BF || compute == COMPUTE_32F_FAST_TF32;
}

}  // namespace

API cublasCreate_v2(Handle** handle) { return *handle = new Handle, current_device < 0 ? NOT_INITIALIZED : SUCCESS; }

// Setting the stream forgets the workspace, as it does in cuBLAS.
API cublasSetStream_v2(Handle* handle, Stream* stream) { return *handle = {stream, nullptr}, SUCCESS; }

API cublasSetMathMode(Handle*, int) { return SUCCESS; }

API cublasSetWorkspace_v2(Handle* handle, void* workspace, size bytes) {
    LOCKED;
    handle->workspace = workspace;
    return size(workspace) % 256 == 0 && on_device(workspace, bytes) ? SUCCESS : INVALID_VALUE;
}

API cublasGemmStridedBatchedEx(Handle* handle, int a_op, int b_op, int m, int n, int k, const void* alpha,
                               const void* a, int a_type, int lda, int64_t a_stride, const void* b, int b_type,
                               int ldb, int64_t b_stride, const void* beta, void* c, int c_type, int ldc,
                               int64_t c_stride, int batch, int compute, int) {
    LOCKED;
    if (!handle->workspace) return refuse(NOT_INITIALIZED, "cuBLAS has no workspace, so it would allocate");
    const Matrices out = {c, c_type, false, m, n, ldc, c_stride};
    const Product product = {
        {a, a_type, a_op != 0, m, k, lda, a_stride}, {b, b_type, b_op != 0, k, n, ldb, b_stride}, out, out, batch, compute};
    return product.submit(handle->stream, alpha, beta);
}

API cublasGemmEx(Handle* handle, int a_op, int b_op, int m, int n, int k, const void* alpha, const void* a,
                 int a_type, int lda, const void* b, int b_type, int ldb, const void* beta, void* c, int c_type,
                 int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, a_op, b_op, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta,
                                      c, c_type, ldc, 0, 1, compute, algorithm);
}

// ---- cuBLASLt, for single products

namespace {

enum Epilogue { PLAIN = 1, BIAS = 4, BIAS_GRAD_OF_B = 512 };

struct Operation {
    int compute_type;
    int32_t a_op = 0, b_op = 0;
    uint32_t epilogue = PLAIN;
    const void* bias = nullptr;
};

struct Layout {
    int type;
    int64_t rows, columns, pitch;

    Matrices at(const void* address, bool transposed) const {
        return {address, type, transposed, transposed ? columns : rows, transposed ? rows : columns, pitch};
    }
};

// An algorithm is chosen for operands of these alignments, and may rely on them.
struct Preference {
    uint64_t workspace = 0;
    uint32_t reduction_schemes = 7;
    uint32_t alignments[4] = {256, 256, 256, 256};
};

struct Heuristic {
    Preference algorithm;
    char rest_of_algorithm[64 - sizeof(Preference)];
    size workspace;
    int state;
};

template <class V> int set(V& field, const void* value, size bytes) {
    if (bytes != sizeof field) return refuse(INVALID_VALUE, "an attribute of cuBLASLt has the wrong size");
    memcpy(&field, value, bytes);
    return SUCCESS;
}

}  // namespace

API cublasLtCreate(Handle** handle) { return cublasCreate_v2(handle); }
API cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, SUCCESS; }
API cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, SUCCESS; }
API cublasLtMatmulPreferenceCreate(Preference** preference) { return *preference = new Preference, SUCCESS; }
API cublasLtMatmulPreferenceDestroy(Preference* preference) { return delete preference, SUCCESS; }

API cublasLtMatmulDescCreate(Operation** operation, int compute, int scale_type) {
    *operation = new Operation{compute};
    return is_single(compute) && scale_type == R_32F ? SUCCESS : NOT_SUPPORTED;
}

API cublasLtMatrixLayoutCreate(Layout** layout, int type, int64_t rows, int64_t columns, int64_t pitch) {
    *layout = new Layout{type, rows, columns, pitch};
    return type == R_32F || type == R_16BF ? SUCCESS : NOT_SUPPORTED;
}

API cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size bytes) {
    switch (attribute) {
        case 3: return set(operation->a_op, value, bytes);
        case 4: return set(operation->b_op, value, bytes);
        case 7: return set(operation->epilogue, value, bytes);
        case 8: return set(operation->bias, value, bytes);
        default: return NOT_SUPPORTED;
    }
}

API cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size bytes) {
    if (attribute == 1) return set(preference->workspace, value, bytes);
    if (attribute == 3) return set(preference->reduction_schemes, value, bytes);
    return attribute >= 5 && attribute <= 8 ? set(preference->alignments[attribute - 5], value, bytes) : NOT_SUPPORTED;
}

API cublasLtMatmulAlgoGetHeuristic(Handle*, Operation*, Layout*, Layout*, Layout*, Layout* out,
                                   Preference* preference, int, Heuristic* results, int* count) {
    // cuBLASLt need not have an algorithm for every product. Here, it has none for a single row of output.
    *count = out->columns > 1;
    *results = {*preference, {}, preference->workspace, SUCCESS};
    return *count ? SUCCESS : NOT_SUPPORTED;
}

API cublasLtMatmul(Handle*, Operation* operation, const void* alpha, const void* a, Layout* a_layout, const void* b,
                   Layout* b_layout, const void* beta, const void* c, Layout* c_layout, void* out, Layout* out_layout,
                   const Preference* algorithm, void* workspace, size workspace_bytes, Stream* stream) {
    LOCKED;
    const void* operands[] = {a, b, c, out};
    for (int i = 0; i < 4; i++)
        if (size(operands[i]) % algorithm->alignments[i]) return refuse(NOT_SUPPORTED, "an operand is misaligned");
    if (workspace_bytes < algorithm->workspace || !on_device(workspace, workspace_bytes)) return INVALID_VALUE;
    if (operation->epilogue != PLAIN && ((operation->epilogue != BIAS && operation->epilogue != BIAS_GRAD_OF_B) || !operation->bias)) return NOT_SUPPORTED;
    Product product = {a_layout->at(a, operation->a_op), b_layout->at(b, operation->b_op), c_layout->at(c, false),
                       out_layout->at(out, false), 1, operation->compute_type};
    product.bias = operation->epilogue == PLAIN ? nullptr : operation->bias;
    product.makes_bias = operation->epilogue == BIAS_GRAD_OF_B;
    if (product.a.columns != product.b.rows || product.a.rows != product.out.rows ||
        product.b.columns != product.out.columns)
        return refuse(INVALID_VALUE, "the layouts do not make a product");
    return product.submit(stream, alpha, beta);
}
