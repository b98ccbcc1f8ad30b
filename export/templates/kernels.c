/* Kernels. Every array of activations or weights is padded with zeros to a multiple of PAD floats,
 * so that no loop has a remainder on any instruction set.
 */
enum activation { LINEAR, RELU, UNIT };

KERNEL int padded(int count) { return (count + PAD - 1) / PAD * PAD; }

KERNEL void pad(float *values, int count) {
    for (int i = count; i < padded(count); i++) values[i] = 0.0f;
}

KERNEL void gather(const float *in, const uint16_t *indices, int count, float *out) {
    for (int i = 0; i < count; i++) out[i] = in[indices[i]];
    pad(out, count);
}

/* `in` may be the caller's window, which has no padding to read. */
KERNEL void fill_missing(const float *in, const float *medians, int count, float *out) {
    const int whole = count / PAD * PAD;
    for (int i = whole; i < count; i++) out[i] = in[i];
    pad(out, count);
    for (int i = 0; i < whole; i += LANES)
        vec_store(out + i, vec_finite_or(vec_load(in + i), vec_load(medians + i)));
    for (int i = whole; i < padded(count); i += LANES)
        vec_store(out + i, vec_finite_or(vec_load(out + i), vec_load(medians + i)));
}

KERNEL void scale(const float *in, const float *low, const float *gain, int count, float *out) {
    for (int i = 0; i < padded(count); i += LANES) {
        const vec scaled = (vec_load(in + i) - vec_load(low + i)) * vec_load(gain + i);
        vec_store(out + i, vec_min(vec_max(scaled, vec_all(0.0f)), vec_all(1.0f)));
    }
}

KERNEL float activate(float value, enum activation activation) {
    if (activation != LINEAR) value = value > 0.0f ? value : 0.0f;
    if (activation == UNIT) value = value < 1.0f ? value : 1.0f;
    return value;
}

/* weight[outputs][padded(inputs)]. Four rows at a time share each load of the input. */
KERNEL void dense(const float *in, const float *weight, const float *bias, int inputs, int outputs,
                  enum activation activation, float *out) {
    const int stride = padded(inputs);
    int row = 0;
    for (; row + 4 <= outputs; row += 4) {
        const float *w = weight + row * stride;
        vec a = vec_all(0.0f), b = a, c = a, d = a;
        for (int i = 0; i < stride; i += LANES) {
            const vec x = vec_load(in + i);
            a += x * vec_load(w + i);
            b += x * vec_load(w + stride + i);
            c += x * vec_load(w + 2 * stride + i);
            d += x * vec_load(w + 3 * stride + i);
        }
        out[row] = activate(vec_sum(a) + bias[row], activation);
        out[row + 1] = activate(vec_sum(b) + bias[row + 1], activation);
        out[row + 2] = activate(vec_sum(c) + bias[row + 2], activation);
        out[row + 3] = activate(vec_sum(d) + bias[row + 3], activation);
    }
    for (; row < outputs; row++) {
        const float *w = weight + row * stride;
        vec sum = vec_all(0.0f);
        for (int i = 0; i < stride; i += LANES) sum += vec_load(in + i) * vec_load(w + i);
        out[row] = activate(vec_sum(sum) + bias[row], activation);
    }
    pad(out, outputs);
}
