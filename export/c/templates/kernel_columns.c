#ifndef HAS_LIST_BUSY
/* For each byte, the places of its set bits, and how many there are. */
static const uint8_t set_bits[256][9] = {
{% for byte in range(256) %}
{% set places = [] %}
{% for bit in range(8) if byte // 2 ** bit % 2 %}{{ places.append(bit) or "" }}{% endfor %}
{{ "    " if byte % 3 == 0 else " " }}{{ "{" }}{{ (places + [0] * (8 - places | length) + [places | length]) | join(", ") }}{{ "}," }}{{ "\n" if byte % 3 == 2 or byte == 255 }}{% endfor %}
};

/* Lists the inputs that are not zero. No branch depends on the data. */
KERNEL size_t list_busy(const value *x, int inputs, uint16_t *busy, value *busy_x) {
    size_t count = 0;
    ROLLED for (int i = 0; i < inputs; i += 16) {
        const unsigned bits = busy_bits(x + i);
        UNROLL for (int half = 0; half < 16; half += 8) {
            const uint8_t *const places = set_bits[bits >> half & 0xff];
            eight_places(busy + count, places, (uint16_t)(i + half));
#if GROUP > 1
            eight_values(busy_x + count, places, x + i + half);
#endif
            count += places[8];
        }
    }
    (void)busy_x;
    return count;
}
#endif

/* `vectors` accumulators' worth of neurons, kept in registers over all the busy inputs. */
KERNEL void some_columns(const value *x, const uint16_t *busy, const value *busy_x, size_t count,
                         const weight *w, size_t stride, int vectors, total *sums) {
    totals partial[ACCUMULATORS];
    UNROLL for (int v = 0; v < vectors; v++) partial[v] = totals_zero();
    ROLLED for (size_t i = 0; i < count; i += GROUP) {
        const words shared = word_all(GROUP > 1 ? busy_x + i : x + busy[i]);
        /* Without `volatile`, clang works out these addresses in a vector, which is slower. */
        const volatile uint16_t *const which = busy + i;
        const weight *starts[GROUP];
        UNROLL for (int j = 0; j < GROUP; j++) starts[j] = w + which[j] * stride;
        UNROLL for (int v = 0; v < vectors; v += GROUP)
            add_columns(partial + v, shared, starts, v * LANES);
    }
    UNROLL for (int v = 0; v < vectors; v += GROUP) store_columns(sums + v * LANES, partial + v);
}

/* w[inputs][PADDED(outputs)]. The columns of inputs that are zero, often half, are never read. */
KERNEL void columns(const value *x, const weight *w, int inputs, int outputs, uint16_t *busy,
                    value *busy_x, total *sums) {
    const size_t count = list_busy(x, inputs, busy, busy_x), stride = PADDED(outputs);
    const int needed = ROUND_UP(outputs, LANES * GROUP > 16 ? LANES * GROUP : 16);
    const int tile = ACCUMULATORS * LANES;
    int at = 0;
    UNROLL for (int j = 0; j < GROUP - 1; j++) {
        busy[count + j] = 0;
        busy_x[count + j] = 0;
    }
    ROLLED for (; at + tile <= needed; at += tile)
        some_columns(x, busy, busy_x, count, w + at, stride, ACCUMULATORS, sums + at);
    if (needed % tile)
        some_columns(x, busy, busy_x, count, w + at, stride, needed % tile / LANES, sums + at);
}
