/* Word primitives for int8. Activations are 0..127, so they are the same bytes signed or unsigned,
 * and two products fit in int16: no multiply below can saturate.
 */
#define GROUP 4
#define TOP 127.0f
#define RELU_TOP 127.0f
#define ROUNDER 12582912.0f /* adding it leaves the nearest whole number in the lowest bits */

typedef uint8_t value;
typedef int8_t weight;
typedef int32_t total;

#if LANES > 1

typedef ivec words, totals;
typedef int32_t word_in_memory __attribute__((aligned(1), may_alias));

KERNEL totals totals_zero(void) { const ivec zero = {0}; return zero; }
KERNEL totals totals_load(const total *from) { return ivec_load(from); }
KERNEL void totals_store(total *to, totals v) { ivec_store(to, v); }
KERNEL vec totals_real(totals v) { return __builtin_convertvector(v, vec); }
KERNEL words values_load(const value *from) { return ivec_load(from); }
KERNEL words weights_load(const weight *from) { return ivec_load(from); }
KERNEL words word_all(const value *from) { return totals_zero() + *(const word_in_memory *)from; }

/* Stores 16 values, clipped to 0..top and rounded. */
KERNEL void values_store(value *to, const vec *v, float top) {
#if defined(__aarch64__) /* its conversions saturate, and at 127 */
    const int16x8_t low = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(v[0])), vcvtnq_s32_f32(v[1]));
    const int16x8_t high = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(v[2])), vcvtnq_s32_f32(v[3]));
    vst1q_s8((int8_t *)to, vmaxq_s8(vqmovn_high_s16(vqmovn_s16(low), high), vdupq_n_s8(0)));
    (void)top;
#else
    typedef uint8_t bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
    UNROLL for (int i = 0; i < PER_LINE; i++) {
        const ivec rounded = (ivec)(vec_clip(v[i], 0.0f, top) + ROUNDER);
        *(bytes *)(to + i * LANES) = __builtin_convertvector(rounded, bytes);
    }
#endif
}

/* For each instruction set:
 *   multiply_add  adds each word's four products to its lane
 *   look_up       picks a vector of bytes from a window of 64
 *   ZIP           interleaves the low or high halves of each 128 bits, in units of 8 or 16 bits
 *   eight_values  picks eight bytes from eight
 *   busy_bits     a bit for each of 16 values, set where it is above zero
 */
#if defined(__SSE2__)
KERNEL unsigned busy_bits(const value *x) {
    const __m128i v = _mm_loadu_si128((const __m128i *)x);
    return (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi8(v, _mm_setzero_si128()));
}
#endif

#if LANES == 16

#define ZIP(half, bits, a, b) (ivec)_mm512_unpack##half##_epi##bits((__m512i)(a), (__m512i)(b))

KERNEL totals multiply_add(totals sum, words x, words w) {
    return (ivec)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)x, (__m512i)w);
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
    const __m512i index = (__m512i)ivec_load(picks), table = (__m512i)ivec_load(window);
    return (ivec)_mm512_maskz_permutexvar_epi8(~0ull, index, table);
}

/* This instruction set can list the inputs that are not zero without a table. */
#define HAS_LIST_BUSY
KERNEL size_t list_busy(const value *x, int inputs, uint16_t *busy, value *busy_x) {
    typedef uint16_t shorts __attribute__((vector_size(64)));
    shorts places = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    size_t count = 0;
    ROLLED for (int i = 0; i < inputs; i += 32, places += 32) {
        const __m256i v = _mm256_loadu_si256((const __m256i *)(x + i));
        const __mmask32 set = _mm256_test_epi8_mask(v, v);
        ivec_store(busy + count, (ivec)_mm512_maskz_compress_epi16(set, (__m512i)places));
        _mm256_storeu_si256((__m256i *)(busy_x + count), _mm256_maskz_compress_epi8(set, v));
        count += (size_t)__builtin_popcount(set);
    }
    return count;
}

#elif LANES == 8

KERNEL void eight_values(value *to, const uint8_t *places, const value *from) {
    _mm_storeu_si64(to, _mm_shuffle_epi8(_mm_loadu_si64(from), _mm_loadu_si64(places)));
}

#define ZIP(half, bits, a, b) (ivec)_mm256_unpack##half##_epi##bits((__m256i)(a), (__m256i)(b))

KERNEL totals multiply_add(totals sum, words x, words w) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)x, (__m256i)w);
    return sum + (ivec)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
    const __m256i index = (__m256i)ivec_load(picks);
    const __m256i odd = _mm256_slli_epi16(index, 3), high = _mm256_slli_epi16(index, 2);
    __m256i from[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const __m128i quarter = _mm_loadu_si128((const __m128i *)window + i);
        from[i] = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(quarter), index);
    }
    return (ivec)_mm256_blendv_epi8(_mm256_blendv_epi8(from[0], from[1], odd),
                                    _mm256_blendv_epi8(from[2], from[3], odd), high);
}

#elif defined(__ARM_NEON)

#define ZIP(half, bits, a, b) (ivec)vzipq_s##bits(AS_##bits(a), AS_##bits(b)).val[HALF_##half]
#define AS_8 vreinterpretq_s8_s32
#define AS_16 vreinterpretq_s16_s32
#define HALF_lo 0
#define HALF_hi 1

KERNEL int8x8_t half_of(ivec v, int high) {
    return high ? vget_high_s8(AS_8(v)) : vget_low_s8(AS_8(v));
}

KERNEL totals multiply_add(totals sum, words x, words w) {
#if defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sum, AS_8(x), AS_8(w));
#else
    const int16x8_t low = vmull_s8(half_of(x, 0), half_of(w, 0));
    const int16x8_t high = vmull_s8(half_of(x, 1), half_of(w, 1));
#if defined(__aarch64__)
    return vpadalq_s16(sum, vpaddq_s16(low, high));
#else
    return vpadalq_s16(sum, vcombine_s16(vpadd_s16(vget_low_s16(low), vget_high_s16(low)),
                                         vpadd_s16(vget_low_s16(high), vget_high_s16(high))));
#endif
#endif
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
#if defined(__aarch64__)
    return (ivec)vqtbl4q_u8(vld1q_u8_x4(window), vld1q_u8(picks));
#else
    uint8x8x4_t low, high;
    uint8x8_t found[2];
    UNROLL for (int i = 0; i < 4; i++) {
        low.val[i] = vld1_u8(window + 8 * i);
        high.val[i] = vld1_u8(window + 32 + 8 * i);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        const uint8x8_t index = vld1_u8(picks + 8 * i);
        found[i] = vtbx4_u8(vtbl4_u8(low, index), high, vsub_u8(index, vdup_n_u8(32)));
    }
    return (ivec)vcombine_u8(found[0], found[1]);
#endif
}

KERNEL void eight_values(value *to, const uint8_t *places, const value *from) {
    vst1_u8(to, vtbl1_u8(vld1_u8(from), vld1_u8(places)));
}

KERNEL unsigned busy_bits(const value *x) {
    const uint8x16_t v = vld1q_u8(x), places = (uint8x16_t)vdupq_n_u64(0x8040201008040201u);
    const uint8x16_t set = vandq_u8(vtstq_u8(v, v), places);
    const uint64x2_t halves = vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(set)));
    return (unsigned)(vgetq_lane_u64(halves, 0) | vgetq_lane_u64(halves, 1) << 8);
}

#elif defined(__wasm_simd128__)

#define ZIP(half, bits, a, b) ZIP_##bits(HALF_##half, a, b)
#define ZIP_8(h, a, b)                                                                          \
    wasm_i8x16_shuffle(a, b, h, h + 16, h + 1, h + 17, h + 2, h + 18, h + 3, h + 19, h + 4, h + 20, \
                       h + 5, h + 21, h + 6, h + 22, h + 7, h + 23)
#define ZIP_16(h, a, b)                                                                    \
    wasm_i16x8_shuffle(a, b, h / 2, h / 2 + 8, h / 2 + 1, h / 2 + 9, h / 2 + 2, h / 2 + 10, \
                       h / 2 + 3, h / 2 + 11)
#define HALF_lo 0
#define HALF_hi 8

KERNEL totals multiply_add(totals sum, words x, words w) {
    const v128_t even = wasm_i16x8_shr(wasm_i16x8_shl(w, 8), 8), odd = wasm_i16x8_shr(w, 8);
    return sum + wasm_i32x4_dot_i16x8(x & 0x00ff00ff, even) +
           wasm_i32x4_dot_i16x8(wasm_u16x8_shr(x, 8), odd);
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
    words found = totals_zero();
    UNROLL for (int i = 0; i < 64; i += 16) {
        const v128_t index = wasm_i8x16_sub(ivec_load(picks), wasm_i8x16_splat((int8_t)i));
        found |= wasm_i8x16_swizzle(ivec_load(window + i), index);
    }
    return found;
}

KERNEL unsigned busy_bits(const value *x) {
    return wasm_i8x16_bitmask(wasm_i8x16_gt(ivec_load(x), totals_zero()));
}

#else /* SSE2 */

#define ZIP(half, bits, a, b) (ivec)_mm_unpack##half##_epi##bits((__m128i)(a), (__m128i)(b))

KERNEL totals multiply_add(totals sum, words x, words w) {
    const __m128i even = _mm_srai_epi16(_mm_slli_epi16((__m128i)w, 8), 8);
    const __m128i odd = _mm_srai_epi16((__m128i)w, 8);
    return sum + (ivec)_mm_madd_epi16((__m128i)(x & 0x00ff00ff), even) +
           (ivec)_mm_madd_epi16(_mm_srli_epi16((__m128i)x, 8), odd);
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
    value found[16];
    UNROLL for (int i = 0; i < 16; i++) found[i] = window[picks[i]];
    return ivec_load(found);
}

#endif

/* Four inputs' columns, interleaved into words, for 4 * LANES neurons. */
KERNEL void add_columns(totals *sums, words x, const weight *const *columns, int at) {
    const ivec a = ivec_load(columns[0] + at), b = ivec_load(columns[1] + at);
    const ivec c = ivec_load(columns[2] + at), d = ivec_load(columns[3] + at);
#if defined(__ARM_NEON) && !defined(__ARM_FEATURE_DOTPROD) /* it multiplies them as they are */
    const int8x8_t xs = vget_low_s8(AS_8(x));
    UNROLL for (int half = 0; half < 2; half++) {
        const int16x8_t ab = vmlal_s8(vmull_s8(half_of(a, half), vdup_lane_s8(xs, 0)),
                                      half_of(b, half), vdup_lane_s8(xs, 1));
        const int16x8_t cd = vmlal_s8(vmull_s8(half_of(c, half), vdup_lane_s8(xs, 2)),
                                      half_of(d, half), vdup_lane_s8(xs, 3));
        totals *const to = sums + 2 * half;
        to[0] = vaddw_s16(vaddw_s16(to[0], vget_low_s16(ab)), vget_low_s16(cd));
        to[1] = vaddw_s16(vaddw_s16(to[1], vget_high_s16(ab)), vget_high_s16(cd));
    }
#else
    const ivec ab_low = ZIP(lo, 8, a, b), ab_high = ZIP(hi, 8, a, b);
    const ivec cd_low = ZIP(lo, 8, c, d), cd_high = ZIP(hi, 8, c, d);
    sums[0] = multiply_add(sums[0], x, ZIP(lo, 16, ab_low, cd_low));
    sums[1] = multiply_add(sums[1], x, ZIP(hi, 16, ab_low, cd_low));
    sums[2] = multiply_add(sums[2], x, ZIP(lo, 16, ab_high, cd_high));
    sums[3] = multiply_add(sums[3], x, ZIP(hi, 16, ab_high, cd_high));
#endif
}

/* ZIP stays within 128 bits, so that is the unit in which the neurons go back in order. */
KERNEL void store_columns(total *to, const totals *sums) {
    UNROLL for (int i = 0; i < 4; i++) {
        ivec ordered = totals_zero();
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            const int neuron = i * LANES + lane;
            ordered[lane] = sums[neuron / 4 % 4][neuron / 16 * 4 + neuron % 4];
        }
        ivec_store(to + i * LANES, ordered);
    }
}

#else /* plain C */

typedef struct { int8_t bytes[4]; } words;
typedef int32_t totals;

KERNEL totals totals_zero(void) { return 0; }
KERNEL totals totals_load(const total *from) { return *from; }
KERNEL void totals_store(total *to, totals v) { *to = v; }
KERNEL vec totals_real(totals v) { return (float)v; }

KERNEL words weights_load(const weight *from) {
    const words loaded = {
        {from[0], from[1], from[2], from[3]},
    };
    return loaded;
}

KERNEL words values_load(const value *from) { return weights_load((const weight *)from); }
KERNEL words word_all(const value *from) { return values_load(from); }

KERNEL void values_store(value *to, const vec *v, float top) {
    for (int i = 0; i < 16; i++) {
        union { float number; uint32_t bits; } rounded;
        rounded.number = vec_clip(v[i], 0.0f, top) + ROUNDER;
        to[i] = (value)(rounded.bits & 0xff);
    }
}

KERNEL totals multiply_add(totals sum, words x, words w) {
    for (int i = 0; i < 4; i++) sum += x.bytes[i] * w.bytes[i];
    return sum;
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
    const value found[4] = {window[picks[0]], window[picks[1]], window[picks[2]], window[picks[3]]};
    return values_load(found);
}

KERNEL unsigned busy_bits(const value *x) {
    unsigned bits = 0;
    for (int i = 0; i < 16; i++) bits |= (unsigned)(x[i] > 0) << i;
    return bits;
}

KERNEL void add_columns(totals *sums, words x, const weight *const *columns, int at) {
    for (int neuron = 0; neuron < 4; neuron++)
        for (int i = 0; i < 4; i++) sums[neuron] += x.bytes[i] * columns[i][at + neuron];
}

KERNEL void store_columns(total *to, const totals *sums) {
    for (int neuron = 0; neuron < 4; neuron++) to[neuron] = sums[neuron];
}

#endif

#if LANES == 1 || (LANES == 4 && !defined(__ARM_NEON))
KERNEL void eight_values(value *to, const uint8_t *places, const value *from) {
    UNROLL for (int i = 0; i < 8; i++) to[i] = from[places[i]];
}
#endif
