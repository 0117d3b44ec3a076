// TF32 matrix instructions and asynchronous copies, for sm_80 and later. Each has a plain twin, so that the
// code around them can be tested on a CPU.
#pragma once
#include "rows.cuh"

// The block's dynamic shared memory. It is aligned so far only in a kernel that has no static shared memory.
DEVICE char* shared_memory() {
    extern __shared__ __align__(1024) char block_bytes[];
    return block_bytes;
}

// A warp's matrices are spread over its lanes: eight quads of four places each.
DEVICE int lane_quad() { return threadIdx.x % 32 / 4; }
DEVICE int lane_place() { return threadIdx.x % 4; }

// The shuffle shows the compiler that the whole warp agrees, so what follows from it needs no lane's registers.
DEVICE int own_warp() { return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

// What the tensor cores see of a float.
DEVICE float truncated(float x) { return __uint_as_float(__float_as_uint(x) & 0xffffe000u); }

// Centres the error of that truncation on zero. Unlike an addition to the bits, it keeps NaN.
DEVICE float nudged(float x) { return x * (1 + 0x1.7p-12f); }

// `c += a b` for `a` 16 by 8 and `b` 8 by 8. With q the quad and p the place, a lane holds
//   a: (q, p) (q + 8, p) (q, p + 4) (q + 8, p + 4)
//   b: (p, q) (p + 4, q)
//   c: (q, 2p) (q, 2p + 1) (q + 8, 2p) (q + 8, 2p + 1)
DEVICE void mma(Floats& c, Floats a, float b0, float b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
#elif defined(__CUDA_ARCH__)
    __trap();
#else
    struct Factors {
        float a[4], b[2];
    } own = {{}, {truncated(b0), truncated(b1)}};
    EACH(i, 4) own.a[i] = truncated(a[i]);
    const emulator::Lanes lanes(own);
    for (int k = 0; k < 8; k++) {
        const Factors& left = lanes[4 * lane_quad() + k % 4];
        EACH(i, 4) c[i] += left.a[k / 4 * 2 + i / 2] * lanes[4 * (2 * lane_place() + i % 2) + k % 4].b[k / 4];
    }
#endif
}

// The same, rounded to TF32 or, if each factor is SPLIT in two TF32 parts, as accurate as floats.
template <bool SPLIT> DEVICE void multiply_add(Floats& c, Floats a, float b0, float b1) {
    Floats high, low;
    EACH(i, 4) high[i] = nudged(a[i]), low[i] = a[i] - truncated(high[i]);
    if (SPLIT) {
        mma(c, low, nudged(b0), nudged(b1));
        mma(c, high, b0 - truncated(nudged(b0)), b1 - truncated(nudged(b1)));
    }
    mma(c, high, nudged(b0), nudged(b1));
}

// Starts to copy N values, of 4 or 16 bytes in all, to shared memory; or zeros, with no read, if not `valid`.
template <int N, class Value> DEVICE void start_copy(Value* shared, const Value* global, bool valid) {
#if __CUDA_ARCH__ >= 800
    u32 to = (u32)__cvta_generic_to_shared(shared), bytes = valid ? sizeof(Value) * N : 0;
    if (sizeof(Value) * N == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes) : "memory");
    else asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(global), "r"(bytes) : "memory");
#else
    store(shared, valid ? load<N>(global) : splat<N>(Value{}));
#endif
}

// Waits for this thread's copies. A barrier must follow before others read them.
DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Makes the copies that this thread has started since the last call a group.
DEVICE void close_copy_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// `finish_copies` for all groups but the LATEST few.
template <int LATEST> DEVICE void finish_copy_groups() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
#endif
}

DEVICE float fast_exp2(float x) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return exp2f(x);
#endif
}
