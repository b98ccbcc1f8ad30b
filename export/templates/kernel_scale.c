/* Kernels. Each layer's kernel turns `x` into `sums`, which it fills to a whole vector. */

KERNEL void pad(value *x, int count) {
    for (int i = ROUND_UP(count, LANES); i < PADDED(count); i += LANES)
        values_store(x + i, vec_all(0.0f));
}

/* `volatile` keeps compilers from using gather instructions, which are slower than plain loads. */
KERNEL void gather(const float *window, const volatile uint16_t *picked, int count, float *raw) {
    int i = 0;
    ROLLED for (; i + 8 <= count; i += 8)
        UNROLL for (int j = i; j < i + 8; j++) raw[j] = window[picked[j]];
    for (; i < count; i++) raw[i] = window[picked[i]];
}

KERNEL vec scaled(vec raw, vec median, vec low, vec gain) {
    return vec_clip((vec_finite_or(raw, median) - low) * gain, 0.0f, TOP);
}

/* The constants repeat every `period` inputs. `raw` may be the caller's, and so is not padded. */
KERNEL void scale(const float *raw, const float *medians, const float *low, const float *gain,
                  int period, int count, value *x) {
    const int whole = count / LANES * LANES, at = whole % period;
    ROLLED for (int i = 0; i < period && i < whole; i += LANES) {
        const vec m = vec_load(medians + i), l = vec_load(low + i), g = vec_load(gain + i);
        if (period >= whole) values_store(x + i, scaled(vec_load(raw + i), m, l, g));
        else ROLLED for (int j = i; j < whole; j += period)
            values_store(x + j, scaled(vec_load(raw + j), m, l, g));
    }
    if (whole < count) {
        float last[LANES]; /* past the end, `low` scales to zero */
        for (int i = 0; i < LANES; i++) last[i] = whole + i < count ? raw[whole + i] : low[at + i];
        const vec m = vec_load(medians + at), l = vec_load(low + at), g = vec_load(gain + at);
        values_store(x + whole, scaled(vec_load(last), m, l, g));
    }
    pad(x, count);
}

KERNEL void relu(const total *sums, const total *bias, float step, int count, value *x) {
    ROLLED for (int i = 0; i < count; i += LANES) {
        const vec real = totals_real(totals_load(sums + i) + totals_load(bias + i)) * step;
        values_store(x + i, vec_clip(real, 0.0f, RELU_TOP));
    }
    pad(x, count);
}

enum activation { LINEAR, RELU, UNIT };

KERNEL void finish(const total *sums, const total *bias, float step, enum activation activation,
                   float *scores) {
    for (int i = 0; i < AFFECT_OUTPUTS; i++) {
        float score = (float)(sums[i] + bias[i]) * step;
        if (activation != LINEAR) score = score > 0.0f ? score : 0.0f;
        if (activation == UNIT) score = score < 1.0f ? score : 1.0f;
        scores[i] = score;
    }
}
