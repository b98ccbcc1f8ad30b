/* Statistics of the window. They are summed in double, so that they round as the reference does. */

enum statistic { MEAN, SUM, LEAST, MOST, MEDIAN, VARIANCE, DEVIATION, SLOPE, CHANGE, BELOW, ABOVE,
                 WITHIN };

/* One row of the table. `fresh` is how many of the signal's values to work out, or 0 where the row
 * before has done so. A signal is one feature, or the length of a vector of three.
 */
enum { AXES, FIRST, SECOND, THIRD, LAG, FRESH, TICKS, STATISTIC, WHOLES };
enum { ORIGIN, MARGIN, CENTRE, SPREAD, REALS };

/* Newton's method, from a guess made by halving the exponent. */
static double root(double x) {
    union { double number; uint64_t bits; } guess;
    if (!(x > 1e-200)) return 0.0;
    guess.number = x;
    guess.bits = 0x5fe6eb50c7b537a9u - (guess.bits >> 1);
    double inverse = guess.number;
    UNROLL for (int i = 0; i < 4; i++) inverse *= 1.5 - 0.5 * x * inverse * inverse;
    return x * inverse;
}

KERNEL double known(const float *window, const float *medians, int tick, int feature) {
    const float limit = 1099511627776.0f; /* 2^40 */
    union { float number; uint32_t bits; } raw;
    raw.number = window[tick * AFFECT_FEATURES + feature];
    const float x = (raw.bits & 0x7f800000) == 0x7f800000 ? medians[feature] : raw.number;
    return x > -limit ? (x < limit ? x : limit) : -limit;
}

KERNEL double signal_at(const float *window, const float *medians, const uint16_t *row, int tick) {
    double x = 0.0, squares = 0.0;
    ROLLED for (int axis = 0; axis < row[AXES]; axis++) {
        x = known(window, medians, tick, row[FIRST + axis]);
        if (row[LAG]) x -= known(window, medians, tick - row[LAG], row[FIRST + axis]);
        squares += x * x;
    }
    return row[AXES] == 1 ? x : root(squares);
}

/* Quickselect. Afterwards x[rank] is in its sorted place, and nothing before it is larger. */
static double ranked(double *x, int count, int rank) {
    for (int low = 0, high = count - 1; low < high;) {
        const double pivot = x[rank];
        int i = low, j = high;
        while (i <= j) {
            while (x[i] < pivot) i++;
            while (x[j] > pivot) j--;
            if (i <= j) {
                const double held = x[i];
                x[i++] = x[j];
                x[j--] = held;
            }
        }
        if (j < rank) low = i;
        if (rank < i) high = j;
    }
    return x[rank];
}

#define EACH ROLLED for (int i = 0; i < count; i++)

static double statistic(int which, const double *x, int count, double origin, double margin) {
    const double last = x[count - 1];
    double sum = 0.0, other = 0.0, copy[AFFECT_WINDOW_TICKS];
    int below = 0, above = 0;
    switch (which) {
    case MEAN:
    case SUM:
        EACH sum += x[i] - origin;
        return which == SUM ? sum : sum / count;
    case LEAST:
    case MOST:
        sum = other = last;
        EACH {
            sum = x[i] < sum ? x[i] : sum;
            other = x[i] > other ? x[i] : other;
        }
        return (which == LEAST ? sum : other) - origin;
    case MEDIAN:
        EACH copy[i] = x[i] - origin;
        other = ranked(copy, count, count / 2);
        return count % 2 ? other : (other + ranked(copy, count / 2, count / 2 - 1)) / 2.0;
    case VARIANCE:
    case DEVIATION: /* measured from the last value, the two sums can't cancel much */
        EACH {
            sum += x[i] - last;
            other += (x[i] - last) * (x[i] - last);
        }
        other = (other - sum * sum / count) / count;
        return which == VARIANCE ? other : root(other);
    case SLOPE:
        EACH sum += (x[i] - last) * (2 * i + 1 - count);
        return count > 1 ? 6.0 * sum / (count * (count * (double)count - 1.0)) : 0.0;
    case CHANGE:
        return last - x[0];
    default:
        EACH {
            below += origin - x[i] > margin;
            above += x[i] - origin > margin;
        }
        return (which == BELOW ? below : which == ABOVE ? above : count - below - above) /
               (double)count;
    }
}

/* wholes[count][WHOLES] and reals[count][REALS] -> each statistic, squashed into -1..1. */
KERNEL void summarise(const float *window, const float *medians, const uint16_t *wholes,
                      const float *reals, int count, float *raw) {
    double signal[AFFECT_WINDOW_TICKS];
    ROLLED for (int i = 0; i < count; i++, wholes += WHOLES, reals += REALS) {
        ROLLED for (int tick = AFFECT_WINDOW_TICKS - wholes[FRESH]; tick < AFFECT_WINDOW_TICKS; tick++)
            signal[tick] = signal_at(window, medians, wholes, tick);
        const double *const from = signal + AFFECT_WINDOW_TICKS - wholes[TICKS];
        const double x = statistic(wholes[STATISTIC], from, wholes[TICKS], reals[ORIGIN],
                                   reals[MARGIN]) - reals[CENTRE];
        raw[i] = (float)(x / ((x < 0.0 ? -x : x) + reals[SPREAD]));
    }
}
