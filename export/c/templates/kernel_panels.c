/* Panels of 16 neurons. Each has counts[panel] blocks, an even number, of one line of weights.
 * A block multiplies the word at x[start], or with `picks`, any values in the window from there.
 */
KERNEL void panels(const value *x, const weight *w, int scattered, const uint8_t *picks,
                   const uint16_t *starts, const uint16_t *counts, int outputs, total *sums) {
    ROLLED for (int panel = 0; panel * LINE < outputs; panel++) {
        totals partial[2][PER_LINE];
        UNROLL for (int v = 0; v < PER_LINE; v++) partial[0][v] = partial[1][v] = totals_zero();
        ROLLED for (int left = counts[panel]; left > 0; left -= 2) {
            UNROLL for (int turn = 0; turn < 2; turn++) {
                const value *const from = x + *starts++;
                UNROLL for (int v = 0; v < PER_LINE; v++) {
                    const words found = scattered ? look_up(from, picks) : word_all(from);
                    partial[turn][v] = multiply_add(partial[turn][v], found, weights_load(w));
                    w += LANES * GROUP;
                    if (scattered) picks += LANES * GROUP;
                }
            }
        }
        UNROLL for (int v = 0; v < PER_LINE; v++)
            totals_store(sums + panel * LINE + v * LANES, partial[0][v] + partial[1][v]);
    }
}

KERNEL void blocks(const value *x, const weight *w, const uint16_t *starts, const uint16_t *counts,
                   int outputs, total *sums) {
    panels(x, w, 0, NULL, starts, counts, outputs, sums);
}

KERNEL void lookup(const value *x, const weight *w, const uint8_t *picks, const uint16_t *starts,
                   const uint16_t *counts, int outputs, total *sums) {
    panels(x, w, 1, picks, starts, counts, outputs, sums);
}
