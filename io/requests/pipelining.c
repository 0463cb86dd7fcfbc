#include "io/requests/pipelining.h"

enum {
    MIN_ROUND_TRIP_MS = 10, /* a nearer host has too little to gain */
    FIRST_PAUSE_MS = 60000,
    PAUSE_GROWTH = 8,
    MAX_PAUSE_MS = 3600000, /* since passing faults add up in a long job */
};

uint64_t sf_pipelining_lead_ms(const sf_pipelining *pipelining, uint64_t round_trip_ms,
                               uint64_t now_ms)
{
    if (round_trip_ms < MIN_ROUND_TRIP_MS || now_ms < pipelining->paused_until_ms)
        return 0;
    /* A request that comes early only waits, and one that comes late leaves a gap. */
    return round_trip_ms + round_trip_ms / 4;
}

void sf_pipelining_failed(sf_pipelining *pipelining, uint64_t now_ms)
{
    if (now_ms < pipelining->paused_until_ms) /* it was sent before the pause began */
        return;
    pipelining->pause_ms =
        sf_clamp(PAUSE_GROWTH * pipelining->pause_ms, FIRST_PAUSE_MS, MAX_PAUSE_MS);
    pipelining->paused_until_ms = now_ms + pipelining->pause_ms;
}
