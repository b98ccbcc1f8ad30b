/* Vector primitives. These and the word primitives below are all that know an instruction set.
 * Define AFFECT_PORTABLE for plain C99, which is also what compilers other than gcc and clang get.
 */
#if defined(__GNUC__)
#define ALIGNED __attribute__((aligned(64)))
#define NOINLINE __attribute__((noinline))
#define KERNEL static inline __attribute__((always_inline, unused))
#define UNROLL _Pragma("GCC unroll 16")
#else
#define ALIGNED
#define NOINLINE
#define KERNEL static inline
#define UNROLL
#endif

#if defined(__clang__) /* it would otherwise unroll every loop whose length it knows */
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define ROLLED
#endif

#if !defined(__GNUC__) || defined(AFFECT_PORTABLE)
#define LANES 1
#elif defined(__AVX512VL__) && defined(__AVX512VNNI__) && defined(__AVX512VBMI__) && \
    defined(__AVX512VBMI2__)
#define LANES 16
#include <immintrin.h>
#elif defined(__AVX2__)
#define LANES 8
#include <immintrin.h>
#elif defined(__ARM_NEON)
#define LANES 4
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#define LANES 4
#include <wasm_simd128.h>
#elif defined(__SSE2__)
#define LANES 4
#include <emmintrin.h>
#else
#define LANES 1
#endif

#if LANES > 1

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec_in_memory __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

KERNEL ivec ivec_load(const void *from) { return *(const ivec_in_memory *)from; }
KERNEL void ivec_store(void *to, ivec v) { *(ivec_in_memory *)to = v; }
KERNEL vec vec_load(const float *from) { return (vec)ivec_load(from); }
KERNEL void vec_store(float *to, vec v) { ivec_store(to, (ivec)v); }
KERNEL vec vec_all(float x) { const vec zero = {0}; return x - zero; }
KERNEL vec vec_pick(ivec first, vec a, vec b) {
    return (vec)((first & (ivec)a) | (~first & (ivec)b));
}

/* A NaN gives `low`. */
KERNEL vec vec_clip(vec v, float low, float high) {
#if defined(__aarch64__)
    return vminnmq_f32(vmaxnmq_f32(v, vec_all(low)), vec_all(high));
#else
    v = vec_pick(v > vec_all(low), v, vec_all(low));
    return vec_pick(v < vec_all(high), v, vec_all(high));
#endif
}

KERNEL vec vec_finite_or(vec v, vec otherwise) {
#if defined(__aarch64__) && !__FINITE_MATH_ONLY__
    return vbslq_f32(vcaleq_f32(v, vec_all(3.40282347e38f)), v, otherwise);
#else /* this tests the bits, because -ffast-math removes tests for NaN */
    return vec_pick(((ivec)v & 0x7f800000) == 0x7f800000, otherwise, v);
#endif
}

KERNEL void eight_places(uint16_t *to, const uint8_t *places, uint16_t first) {
    typedef uint8_t narrow __attribute__((vector_size(8), aligned(1), may_alias));
    typedef uint16_t wide __attribute__((vector_size(16), aligned(1), may_alias));
    *(wide *)to = __builtin_convertvector(*(const narrow *)places, wide) + first;
}

#else

typedef float vec;

KERNEL void eight_places(uint16_t *to, const uint8_t *places, uint16_t first) {
    for (int i = 0; i < 8; i++) to[i] = (uint16_t)(first + places[i]);
}

KERNEL vec vec_load(const float *from) { return *from; }
KERNEL void vec_store(float *to, vec v) { *to = v; }
KERNEL vec vec_all(float x) { return x; }
KERNEL vec vec_clip(vec v, float low, float high) { return v > low ? (v < high ? v : high) : low; }

KERNEL vec vec_finite_or(vec v, vec otherwise) {
    union { float number; uint32_t bits; } parts;
    parts.number = v;
    return (parts.bits & 0x7f800000) == 0x7f800000 ? otherwise : v;
}

#endif

/* Kernels work on 32-bit words, of GROUP values each. Arrays are padded with zeros to lines of 16
 * words, so no loop has a remainder on any instruction set.
 */
#define LINE 16
#define PER_LINE (LINE / LANES) /* vectors */
#define ROUND_UP(count, step) (((count) + (step) - 1) / (step) * (step))
#define PADDED(count) ROUND_UP(count, LINE * GROUP)

/* How many vectors of sums fit in the registers, beside their operands. */
#if LANES == 16 || defined(__aarch64__)
#define ACCUMULATORS 16
#else
#define ACCUMULATORS 8
#endif
