KERNEL total sum_of_lanes(totals v) {
#if LANES > 1
    typedef total quad __attribute__((vector_size(16)));
    union { totals whole; quad quads[LANES / 4]; } parts;
    parts.whole = v;
    quad sum = parts.quads[0];
    UNROLL for (int i = 1; i < LANES / 4; i++) sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
#else
    return v;
#endif
}

KERNEL void some_rows(const value *x, const weight *w, int inputs, int count, total *sums) {
    totals partial[4];
    UNROLL for (int row = 0; row < count; row++) partial[row] = totals_zero();
    /* A whole line at a time, unless there is less than that. */
    const int vectors = inputs < LINE * GROUP ? (inputs - 1) / (LANES * GROUP) + 1 : PER_LINE;
    ROLLED for (int i = 0; i < inputs; i += LINE * GROUP) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const int at = i + v * LANES * GROUP;
            const words shared = values_load(x + at);
            UNROLL for (int row = 0; row < count; row++) {
                const words own = weights_load(w + row * PADDED(inputs) + at);
                partial[row] = multiply_add(partial[row], shared, own);
            }
        }
    }
    UNROLL for (int row = 0; row < count; row++) sums[row] = sum_of_lanes(partial[row]);
}

/* w[outputs][PADDED(inputs)]: a dot product for each neuron. Four share each load of the input. */
KERNEL void rows(const value *x, const weight *w, int inputs, int outputs, total *sums) {
    int row = 0;
    UNROLL for (int v = 0; v < PER_LINE; v++)
        totals_store(sums + (outputs - 1) / 16 * 16 + v * LANES, totals_zero());
    ROLLED for (; row + 4 <= outputs; row += 4)
        some_rows(x, w + row * PADDED(inputs), inputs, 4, sums + row);
    if (outputs % 4) some_rows(x, w + row * PADDED(inputs), inputs, outputs % 4, sums + row);
}
