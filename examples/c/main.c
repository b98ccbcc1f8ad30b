/* The demo's model in a C game loop. Enemies close in for ten seconds, and arousal rises. */
#include <stdio.h>

#include "affect.h"

int main(void) {
    affect_state player;
    affect_reset(&player);

    for (int number = 0; number <= 600; number++) {
        const double seconds = number / 60.0;
        const float danger = (float)(seconds / 10);
        float frame[AFFECT_FEATURES];
        frame[AFFECT_FEATURE_SPEED] = 0.5f + 3 * danger;
        frame[AFFECT_FEATURE_HEALTH] = 100 - 40 * danger;
        frame[AFFECT_FEATURE_ENEMIES] = 6 * danger;
        frame[AFFECT_FEATURE_NEAREST_ENEMY] = 40 - 38 * danger;
        frame[AFFECT_FEATURE_DAMAGE_RATE] = danger > 0.9f ? 7.0f : 0.0f;
        frame[AFFECT_FEATURE_AMMO] = 8;
        frame[AFFECT_FEATURE_RELOADING] = 0;
        frame[AFFECT_FEATURE_FIRING] = number % 30 ? 0.0f : 1.0f; /* an event: this frame's shots */

        if (affect_push(&player, frame, seconds) && number % 60 == 0)
            printf("%2.0f s  arousal %.2f\n", seconds, player.scores[AFFECT_OUTPUT_AROUSAL]);
    }
    return 0;
}
