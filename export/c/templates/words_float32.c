/* Word primitives for float32. */
#define GROUP 1
#define TOP 1.0f         /* of a scaled input */
#define RELU_TOP 3.4e38f /* of a hidden activation */

typedef float value, weight, total;
typedef vec words, totals;

KERNEL totals totals_zero(void) { return vec_all(0.0f); }
KERNEL totals totals_load(const total *from) { return vec_load(from); }
KERNEL void totals_store(total *to, totals v) { vec_store(to, v); }
KERNEL vec totals_real(totals v) { return v; }
KERNEL words values_load(const value *from) { return vec_load(from); }
KERNEL words weights_load(const weight *from) { return vec_load(from); }
KERNEL words word_all(const value *from) { return vec_all(*from); }
KERNEL totals multiply_add(totals sum, words x, words w) { return sum + x * w; }

/* Stores 16 values, clipped to 0..top. */
KERNEL void values_store(value *to, const vec *v, float top) {
    UNROLL for (int i = 0; i < PER_LINE; i++) vec_store(to + i * LANES, vec_clip(v[i], 0.0f, top));
}

KERNEL words look_up(const value *window, const uint8_t *picks) {
#if LANES > 1
    vec found = vec_all(0.0f);
    UNROLL for (int i = 0; i < LANES; i++) found[i] = window[picks[i]];
    return found;
#else
    return window[*picks];
#endif
}

KERNEL void add_columns(totals *sums, words x, const weight *const *columns, int at) {
    sums[0] += x * vec_load(columns[0] + at);
}

KERNEL void store_columns(total *to, const totals *sums) { vec_store(to, sums[0]); }

/* A bit for each of 16 values, set where it is above zero. */
KERNEL unsigned busy_bits(const value *x) {
    unsigned bits = 0;
    UNROLL for (int i = 0; i < 16; i += LANES) {
        const vec v = vec_load(x + i);
#if LANES == 16
        bits = _mm512_cmp_ps_mask(v, vec_all(0.0f), _CMP_GT_OQ);
#elif LANES == 8
        bits |= (unsigned)_mm256_movemask_ps((vec)(v > 0.0f)) << i;
#elif LANES == 4
        const ivec places = {1, 2, 4, 8}, set = (v > 0.0f) & places;
        bits |= (unsigned)(set[0] | set[1] | set[2] | set[3]) << i;
#else
        bits |= (unsigned)(v > 0.0f) << i;
#endif
    }
    return bits;
}
