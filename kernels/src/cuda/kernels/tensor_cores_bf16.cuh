// Matrix instructions for bf16: a warp's, for sm_80 and later, and a warpgroup's, for sm_90a. Each has a plain twin for
// the emulator. On a GPU that lacks one it traps, since the host never asks for it there.
#pragma once
#include "tensor_cores.cuh"

// Four pairs of bf16, each with the first in its low half.
using Words = Pack<u32, 4>;

#ifdef __CUDA_ARCH__
DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }
#else
DEVICE u32 shared_address(const void* pointer) { return static_cast<const char*>(pointer) - shared_memory(); }
DEVICE const u16* at_shared_address(u32 address) { return reinterpret_cast<const u16*>(shared_memory() + address); }
DEVICE float half_of(u32 pair, int which) { return __uint_as_float(which ? pair & 0xffff0000u : pair << 16); }

// The rows `lane_quad()` and `lane_quad() + 8` of the left factor of `mma`.
struct LeftRows {
    float at[2][16];
};

template <class Word> DEVICE LeftRows left_rows(Word word_of_lane) {
    LeftRows rows;
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 8; k++)
            rows.at[i % 2][i / 2 * 8 + k] = half_of(word_of_lane(4 * lane_quad() + k / 2, i), k % 2);
    return rows;
}
#endif

// Four matrices of 8 by 8 from shared memory. Lane `8 * m + r` gives the address of row `r` of matrix `m`, and of each
// matrix, or of its transpose, gets the pair (quad, 2 place), (quad, 2 place + 1).
template <bool TRANSPOSED> DEVICE Words load_matrices(u32 address) {
    Words words = {};
#if __CUDA_ARCH__ >= 800
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory");
#elif defined(__CUDA_ARCH__)
    __trap();
#else
    const emulator::Lanes rows(load<8>(at_shared_address(address)));
    for (int m = 0; m < 4; m++) {
        for (int j = 0; j < 2; j++) {
            const int row = lane_quad(), column = 2 * lane_place() + j;
            words[m] |= u32(TRANSPOSED ? rows[8 * m + column][row] : rows[8 * m + row][column]) << 16 * j;
        }
    }
#endif
    return words;
}

// `c += a b` for `a` 16 by 16 and `b` 16 by 8. With q the quad and p the place, a lane holds the pairs that start at
//   a: (q, 2p) (q + 8, 2p) (q, 2p + 8) (q + 8, 2p + 8)
//   b: (2p, q) (2p + 8, q)
// and `c` as for TF32.
DEVICE void mma(Floats& c, Words a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#elif defined(__CUDA_ARCH__)
    __trap();
#else
    struct Factors {
        u32 a[4], b[2];
    };
    const emulator::Lanes lanes(Factors{{a[0], a[1], a[2], a[3]}, {b0, b1}});
    const LeftRows left = left_rows([&](int lane, int i) { return lanes[lane].a[i]; });
    for (int j = 0; j < 2; j++) {
        for (int k = 0; k < 16; k++) {
            const float right = half_of(lanes[4 * (2 * lane_place() + j) + k % 8 / 2].b[k / 8], k % 2);
            c[j] += left.at[0][k] * right, c[2 + j] += left.at[1][k] * right;
        }
    }
#endif
}

// ---- Warpgroups: four warps, each with 16 of a product's 64 rows. Their products run while the threads go on.

// A factor in shared memory: rows of 128 bytes, from a multiple of 1,024, whose 16-byte chunks are swizzled by the
// row's number.
struct Descriptor {
    u32 low;

    DEVICE explicit Descriptor(u32 address) : low(address % (1 << 18) / 16 | 1 << 16) {}

    DEVICE Descriptor operator+(u32 bytes) const {
        Descriptor moved = *this;
        moved.low += bytes / 16;
        return moved;
    }

    // With the bytes of 8 rows, and the kind of swizzle.
    DEVICE u64 bits() const { return low | u64(1024 / 16) << 32 | u64(1) << 62; }

#ifndef __CUDA_ARCH__
    DEVICE float at(int row, int column) const {
        const u32 address = low % (1 << 14) * 16 + row * 128 + column * 2;
        return half_of(*at_shared_address(address ^ (address >> 3 & 0x70)), 0);
    }
#endif
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ON_WARPGROUPS(...) asm volatile(__VA_ARGS__)
#elif defined(__CUDA_ARCH__)
#define ON_WARPGROUPS(...) __trap()
#else
#define ON_WARPGROUPS(...) (void)0
#endif

// Comes between a thread's writes to shared memory and the barrier after which products read them.
DEVICE void show_writes_to_warpgroups() { ON_WARPGROUPS("fence.proxy.async.shared::cta;" ::: "memory"); }

// These two enclose a group of products.
DEVICE void open_warpgroup_products() { ON_WARPGROUPS("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void close_warpgroup_products() { ON_WARPGROUPS("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all groups but the LATEST few.
template <int LATEST> DEVICE void finish_warpgroup_products() {
    ON_WARPGROUPS("wgmma.wait_group.sync.aligned %0;" ::"n"(LATEST) : "memory");
}

// Keeps the compiler from moving a use of these registers across an opening or a wait.
template <int N> DEVICE void pin(Floats (&registers)[N]) {
    EACH(n, N)
        EACH(i, 4) ON_WARPGROUPS("" : "+f"(registers[n][i])::"memory");
}

template <int N> DEVICE void pin(Words (&registers)[N]) {
    EACH(n, N)
        EACH(i, 4) ON_WARPGROUPS("" : "+r"(registers[n][i])::"memory");
}

#define SUMS_4(n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define SUMS_16(n) SUMS_4(n), SUMS_4(n + 1), SUMS_4(n + 2), SUMS_4(n + 3)
#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_32 NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_64 \
    NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
             ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA(n, names, adds, rest) \
    "{ .reg .pred p; setp.ne.b32 p, " adds ", 0;" \
    "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" names "}, " rest "; }"

#ifndef __CUDA_ARCH__
template <int N, bool TRANSPOSED> DEVICE void multiply_rows(Floats* c, const LeftRows& a, Descriptor b, bool adds) {
    for (int n = 0; n < N / 4; n++) {
        const int column = n / 2 * 8 + 2 * lane_place() + n % 2;
        float upper = adds ? c[n / 2][n % 2] : 0, lower = adds ? c[n / 2][2 + n % 2] : 0;
        for (int k = 0; k < 16; k++) {
            const float right = TRANSPOSED ? b.at(column, k) : b.at(k, column);
            upper += a.at[0][k] * right, lower += a.at[1][k] * right;
        }
        c[n / 2][n % 2] = upper, c[n / 2][2 + n % 2] = lower;
    }
}
#endif

// Starts `c += a b` for `b` 16 by 64. Each warp has `a`, and 8 of `c`, as for `mma`.
DEVICE void warpgroup_mma(Floats* c, Words a, Descriptor b) {
#ifdef __CUDA_ARCH__
    ON_WARPGROUPS(WGMMA(64, NAMES_32, "%37", "{%32,%33,%34,%35}, %36, p, 1, 1, 1")
                  : SUMS_16(0), SUMS_16(4) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits()), "r"(1));
#else
    const emulator::Lanes lanes(a);
    multiply_rows<64, false>(c, left_rows([&](int lane, int i) { return lanes[lane][i]; }), b, true);
#endif
}

// Starts `c = a b'`, plus `c` if it `adds`, for `a` 64 by 16 and `b` N by 16.
template <int N> DEVICE void warpgroup_mma(Floats* c, Descriptor a, Descriptor b, bool adds) {
#ifdef __CUDA_ARCH__
#define FACTORS "l"(a.bits()), "l"(b.bits()), "r"(int(adds))
    if constexpr (N == 32) ON_WARPGROUPS(WGMMA(32, NAMES_16, "%18", "%16, %17, p, 1, 1, 0, 0") : SUMS_16(0) : FACTORS);
    else if constexpr (N == 64)
        ON_WARPGROUPS(WGMMA(64, NAMES_32, "%34", "%32, %33, p, 1, 1, 0, 0") : SUMS_16(0), SUMS_16(4) : FACTORS);
    else
        ON_WARPGROUPS(WGMMA(128, NAMES_64, "%66", "%64, %65, p, 1, 1, 0, 0")
                      : SUMS_16(0), SUMS_16(4), SUMS_16(8), SUMS_16(12) : FACTORS);
#undef FACTORS
#else
    LeftRows left;
    for (int i = 0; i < 32; i++)
        left.at[i / 16][i % 16] = a.at(threadIdx.x / 32 % 4 * 16 + i / 16 * 8 + lane_quad(), i % 16);
    multiply_rows<N, true>(c, left, b, adds);
#endif
}
