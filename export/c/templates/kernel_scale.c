/* Kernels. Each layer's kernel turns `x` into `sums`, which it fills to a multiple of 16. */

KERNEL void pad(value *x, int count) {
    vec zeros[PER_LINE];
    UNROLL for (int v = 0; v < PER_LINE; v++) zeros[v] = vec_all(0.0f);
    for (int i = ROUND_UP(count, 16); i < PADDED(count); i += 16) values_store(x + i, zeros, TOP);
}

/* `volatile` keeps compilers from using gather instructions, which are slower than plain loads. */
KERNEL void gather(const float *window, const volatile uint16_t *picked, int count, float *raw) {
    int i = 0;
    ROLLED for (; i + 8 <= count; i += 8)
        UNROLL for (int j = i; j < i + 8; j++) raw[j] = window[picked[j]];
    for (; i < count; i++) raw[i] = window[picked[i]];
}

struct scaling { vec medians[PER_LINE], low[PER_LINE], gain[PER_LINE]; };

KERNEL struct scaling scaling_load(const float *medians, const float *low, const float *gain) {
    struct scaling by;
    UNROLL for (int v = 0; v < PER_LINE; v++) {
        by.medians[v] = vec_load(medians + v * LANES);
        by.low[v] = vec_load(low + v * LANES);
        by.gain[v] = vec_load(gain + v * LANES);
    }
    return by;
}

KERNEL void scale_16(const float *raw, const struct scaling *by, value *x) {
    vec scaled[PER_LINE];
    UNROLL for (int v = 0; v < PER_LINE; v++) {
        const vec known = vec_finite_or(vec_load(raw + v * LANES), by->medians[v]);
        scaled[v] = (known - by->low[v]) * by->gain[v];
    }
    values_store(x, scaled, TOP);
}

/* The constants repeat every `period` inputs. `raw` may be the caller's, and so is not padded. */
KERNEL void scale(const float *raw, const float *medians, const float *low, const float *gain,
                  int period, int count, value *x) {
    const int whole = count / 16 * 16, at = whole % period;
    ROLLED for (int i = 0; i < period && i < whole; i += 16) {
        const struct scaling by = scaling_load(medians + i, low + i, gain + i);
        if (period >= whole) scale_16(raw + i, &by, x + i);
        else ROLLED for (int j = i; j < whole; j += period) scale_16(raw + j, &by, x + j);
    }
    if (whole < count) {
        const struct scaling by = scaling_load(medians + at, low + at, gain + at);
        float last[16]; /* past the end, `low` scales to zero */
        UNROLL for (int i = 0; i < 16; i++) last[i] = whole + i < count ? raw[whole + i] : low[at + i];
        scale_16(last, &by, x + whole);
    }
    pad(x, count);
}

KERNEL void relu(const total *sums, const total *bias, float step, int count, value *x) {
    ROLLED for (int i = 0; i < count; i += 16) {
        vec real[PER_LINE];
        UNROLL for (int v = 0; v < PER_LINE; v++) {
            const int at = i + v * LANES;
            real[v] = totals_real(totals_load(sums + at) + totals_load(bias + at)) * step;
        }
        values_store(x + i, real, RELU_TOP);
    }
    pad(x, count);
}

enum activation { LINEAR, RELU, UNIT, SIGMOID };

/* e^x is (e^(x/64))^64, and a short series gives the inner power. */
KERNEL float sigmoid(float x) {
    const double small = (x > -40.0f ? (x < 40.0f ? x : 40.0f) : -40.0f) / 64.0;
    double power = 1.0;
    UNROLL for (int term = 10; term > 0; term--) power = 1.0 + power * small * (1.0 / term);
    UNROLL for (int i = 0; i < 6; i++) power *= power;
    return (float)(power / (1.0 + power));
}

KERNEL void finish(const total *sums, const total *bias, float step, enum activation activation,
                   float *scores) {
    for (int i = 0; i < AFFECT_OUTPUTS; i++) {
        float score = (float)(sums[i] + bias[i]) * step;
        if (activation == SIGMOID) score = sigmoid(score);
        else if (activation != LINEAR) score = score > 0.0f ? score : 0.0f;
        if (activation == UNIT) score = score < 1.0f ? score : 1.0f;
        scores[i] = score;
    }
}
