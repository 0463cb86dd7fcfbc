#include "runtime/server/memory/straggler_wait.h"

enum {
    MAX_WAIT_MS = 2000,
    DEBT_PER_MS = 4,
};

void sf_straggler_wait_update(sf_straggler_wait *wait, uint64_t now_ms)
{
    uint64_t elapsed_ms = now_ms - wait->updated_ms;
    if (wait->is_waiting)
        wait->debt += elapsed_ms * DEBT_PER_MS;
    else
        wait->debt -= sf_min(wait->debt, elapsed_ms);
    wait->updated_ms = now_ms;
    wait->is_waiting = false;
}

uint64_t sf_straggler_wait_deadline_ms(const sf_straggler_wait *wait)
{
    return wait->updated_ms + MAX_WAIT_MS - sf_min(wait->debt / DEBT_PER_MS, MAX_WAIT_MS);
}

bool sf_straggler_wait_continue(sf_straggler_wait *wait)
{
    bool has_time = sf_straggler_wait_deadline_ms(wait) > wait->updated_ms;
    wait->is_waiting |= has_time;
    wait->has_timed_out |= !has_time;
    return has_time;
}
