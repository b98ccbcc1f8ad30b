/* Pushes frames.f32 at 60 Hz. Prints each push's microseconds, and whether it ran the model.
 * Before each, it writes over 8 MB, as a game's frame would, so that the caches are cold.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "affect.h"

static volatile char world[8 << 20];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
    static float frames[4096][AFFECT_FEATURES];
    static affect_state state;
    FILE *const file = fopen("frames.f32", "rb");
    if (!file || count != 2) return 2;
    const size_t rows = fread(frames, sizeof *frames, 4096, file);

    int number = 0;
    while (!affect_push(&state, frames[number % rows], number / 60.0)) number++;
    const int first = ++number;
    for (const double start = now(); number < first + atoi(arguments[1]); number++) {
        const double wait = start + (number - first) / 60.0 - now();
        if (wait > 0) nanosleep(&(struct timespec){0, (long)(wait * 1e9)}, NULL);
        for (size_t i = 0; i < sizeof world; i += 64) world[i]++;
        float frame[AFFECT_FEATURES];
        for (int i = 0; i < AFFECT_FEATURES; i++) frame[i] = frames[number % rows][i];

        now(); /* the clock's own code and data are no cost of the push */
        const double before = now();
        const affect_status status = affect_push(&state, frame, number / 60.0);
        const double taken = now() - before;
        printf("%.3f %d\n", taken * 1e6, status == AFFECT_NEW);
    }
    return 0;
}
