#include "runtime/server/exchange/roster.h"

#include <stdlib.h>

enum {
    /* That is 3 s by default, since an idle peer may look for messages only every 2 s. */
    STALL_TIMEOUT_PARTS = 10,
    /* A channel takes about half of this for each machine, and an answer needs two trips. */
    ROUND_TRIP_MS_A_MACHINE = 16,
    MIN_ASK_DELAY_MS = 100,
    /* A peer that sends only other tables may be elsewhere in the stream. */
    MAX_PROLONGINGS = 3,
};

void sf_roster_reset(sf_roster *roster, uint32_t world_size)
{
    free(roster->ranks);
    roster->ranks = world_size ? calloc(world_size, sizeof *roster->ranks) : NULL;
    roster->world_size = roster->ranks ? world_size : 0;
}

uint32_t sf_roster_owner(const sf_roster *roster, uint32_t source, uint32_t number, uint32_t lanes)
{
    /* If several ranks share a lane, the sources of a mix choose different ones. Otherwise rank 0
     * would have to scan every source that has one lane. */
    uint64_t sharers = sf_max(roster->world_size / lanes, 1);
    uint64_t choice = (uint64_t)(uint32_t)(source * UINT32_C(0x9e3779b9)) * sharers >> 32;
    return (uint32_t)((uint64_t)number * roster->world_size / lanes + choice);
}

void sf_roster_hear(sf_roster *roster, uint32_t rank, uint64_t machine, bool is_useful,
                    uint64_t now_ms)
{
    sf_roster_rank *own = &roster->ranks[rank];
    own->machine = machine;
    if (is_useful) {
        own->useful_ms = now_ms;
        own->is_absent = false;
    }
}

void sf_roster_note_load(sf_roster *roster, uint64_t took_ms)
{
    roster->load_ms = sf_max(took_ms, roster->load_ms - (roster->load_ms + 15) / 16);
}

static uint64_t round_trip_ms(const sf_roster *roster)
{
    return (uint64_t)ROUND_TRIP_MS_A_MACHINE * roster->machines;
}

/* It is short enough to ask several times before the deadline. */
uint64_t sf_roster_ask_delay_ms(const sf_roster *roster)
{
    return MIN_ASK_DELAY_MS +
           (round_trip_ms(roster) + sf_min(roster->load_ms, roster->stall_timeout_ms)) / 2;
}

/* A peer may have started its load only when the table was needed, and what slows this machine's
 * loads probably slows the peer's too. */
uint64_t sf_roster_deadline_ms(const sf_roster *roster, uint32_t rank, uint64_t since_ms,
                               uint64_t running_ms)
{
    uint64_t load_ms = sf_min(sf_max(roster->load_ms, running_ms), roster->stall_timeout_ms);
    uint64_t patience_ms =
        roster->stall_timeout_ms / STALL_TIMEOUT_PARTS + round_trip_ms(roster) + 2 * load_ms;
    return sf_clamp(roster->ranks[rank].useful_ms, since_ms,
                    since_ms + MAX_PROLONGINGS * patience_ms) +
           patience_ms;
}

void sf_roster_give_up(sf_roster *roster, uint32_t rank)
{
    uint64_t machine = roster->ranks[rank].machine;
    for (sf_roster_rank *each = roster->ranks; each < roster->ranks + roster->world_size; each++)
        each->is_absent |= each->machine == machine && !each->is_local;
}

uint32_t sf_roster_absent_ranks(const sf_roster *roster)
{
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < roster->world_size; rank++)
        count += roster->ranks[rank].is_absent && !roster->ranks[rank].is_local;
    return count;
}
