/* Reads frames of doubles, each a time and its values. Writes floats: each frame's scores, those of
 * finish, and the clipped counts. Replay.cs and replay.mjs do the same.
 */
#include <stdio.h>

#include "affect.h"

static void put(float value) { fwrite(&value, sizeof value, 1, stdout); }

static void report(const affect_state *state, affect_status status) {
    for (int i = 0; i < AFFECT_OUTPUTS; i++) put(status ? state->scores[i] : -99.0f);
}

int main(void) {
    static affect_state state; /* zeros are a reset state */
    double row[1 + AFFECT_FEATURES];
    uint32_t unusable = 0;
    while (fread(row, sizeof row, 1, stdin)) {
        float frame[AFFECT_FEATURES];
        for (int i = 0; i < AFFECT_FEATURES; i++) frame[i] = (float)row[1 + i];
        report(&state, affect_push(&state, frame, row[0]));
        if (affect_push(&state, frame, ++unusable % 2 ? 1e300 : -1e300) == AFFECT_NEW) return 1;
    }
    report(&state, affect_finish(&state));
    for (int i = 0; i < AFFECT_FEATURES; i++) put((float)state.clipped[i]);
    if (state.refused != unusable) return 2;
    affect_reset(&state);
    return state.refused != 0;
}
