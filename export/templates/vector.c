/* Vector primitives: the only code that knows an instruction set.
 * Define AFFECT_PORTABLE for plain C99, which is also what compilers other than gcc and clang get.
 */
#if defined(__GNUC__) && !defined(AFFECT_PORTABLE)

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4 /* SSE2, NEON or WebAssembly SIMD */
#endif
#define KERNEL static inline __attribute__((always_inline, unused))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t vec_mask __attribute__((vector_size(4 * LANES)));
typedef float vec_unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

KERNEL vec vec_load(const float *from) { return *(const vec_unaligned *)from; }
KERNEL void vec_store(float *to, vec v) { *(vec_unaligned *)to = v; }
KERNEL vec vec_all(float value) { const vec zero = {0}; return zero + value; }
KERNEL vec vec_pick(vec_mask first, vec a, vec b) {
    return (vec)((first & (vec_mask)a) | (~first & (vec_mask)b));
}
KERNEL vec vec_max(vec a, vec b) { return vec_pick(a > b, a, b); }
KERNEL vec vec_min(vec a, vec b) { return vec_pick(a < b, a, b); }

/* This tests the bits, because -ffast-math removes tests for NaN. */
KERNEL vec vec_finite_or(vec v, vec otherwise) {
    return vec_pick(((vec_mask)v & 0x7f800000) == 0x7f800000, otherwise, v);
}

KERNEL float vec_sum(vec v) {
    typedef float quad __attribute__((vector_size(16)));
    union { vec whole; quad quads[LANES / 4]; } parts;
    parts.whole = v;
    quad sum = parts.quads[0];
    for (int i = 1; i < LANES / 4; i++) sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

#else

#define LANES 1
#define KERNEL static inline

typedef float vec;

KERNEL vec vec_load(const float *from) { return *from; }
KERNEL void vec_store(float *to, vec v) { *to = v; }
KERNEL vec vec_all(float value) { return value; }
KERNEL vec vec_max(vec a, vec b) { return a > b ? a : b; }
KERNEL vec vec_min(vec a, vec b) { return a < b ? a : b; }
KERNEL float vec_sum(vec v) { return v; }

KERNEL vec vec_finite_or(vec v, vec otherwise) {
    union { float value; uint32_t bits; } parts;
    parts.value = v;
    return (parts.bits & 0x7f800000) == 0x7f800000 ? otherwise : v;
}

#endif
