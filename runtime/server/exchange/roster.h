/* Which ranks of a job this machine relies on for tables, and how long it waits for them.
 *
 * Each lane has a nominal owner, a rank whose machine scans its windows. A rank on another machine
 * is relied on until a wait for it runs out. Then all ranks of its machine are absent, until that
 * machine sends a table in time again. This is pure policy: times are arguments. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_ROSTER_H
#define SF_RUNTIME_SERVER_EXCHANGE_ROSTER_H

#include "io/base/base.h"

typedef struct {
    uint64_t machine;   /* the sender that last named this rank as its own, or 0 */
    uint64_t useful_ms; /* when it last sent a useful table */
    bool is_local;      /* the roster's owner sets this */
    bool is_absent;
} sf_roster_rank;

/** One consumer's wait for one table. */
typedef struct {
    uint64_t since_ms; /* from when its client has waited for the table, or 0 if it does not */
    uint64_t asked_ms;
    uint32_t asks;
    bool is_given_up; /* the owner is absent, and has been told so */
} sf_table_wait;

/** A zeroed roster has no ranks. */
typedef struct {
    /* The owner sets these. */
    uint64_t stall_timeout_ms;
    uint32_t machines; /* in the job, or 0 if unknown */

    uint64_t load_ms; /* how long this machine's slower loads have lately taken */
    uint32_t world_size;
    sf_roster_rank *ranks;
} sf_roster;

/** Start afresh with `world_size` ranks, all of them relied on. With 0, or if memory is short, the
 * roster has no ranks and holds no memory. */
void sf_roster_reset(sf_roster *roster, uint32_t world_size);

/** The nominal owner of the lane with this number, in a source of `lanes`. */
uint32_t sf_roster_owner(const sf_roster *roster, uint32_t source, uint32_t number, uint32_t lanes);

/** Whether this machine leaves the lanes of `rank` to another. */
static inline bool sf_roster_relies_on(const sf_roster *roster, uint32_t rank)
{
    return !roster->ranks[rank].is_local && !roster->ranks[rank].is_absent;
}

/** Note a message from a machine that has `rank`. A useful one ends its absence, and prolongs
 * the waits for it up to a limit. */
void sf_roster_hear(sf_roster *roster, uint32_t rank, uint64_t machine, bool is_useful,
                    uint64_t now_ms);
/** Note how long one of this machine's own loads has taken. */
void sf_roster_note_load(sf_roster *roster, uint64_t took_ms);

/** How long to wait for a table before asking for it, and between two questions. */
uint64_t sf_roster_ask_delay_ms(const sf_roster *roster);
/** When to give up on `rank`, for whose table a client has waited from `since_ms` on. running_ms is
 * the age of this machine's oldest load that has not ended. */
uint64_t sf_roster_deadline_ms(const sf_roster *roster, uint32_t rank, uint64_t since_ms,
                               uint64_t running_ms);
/** Take `rank` and the other ranks of its machine for absent. Ranks that have never been heard from
 * count as one machine, so that any number of them cost one wait. */
void sf_roster_give_up(sf_roster *roster, uint32_t rank);

uint32_t sf_roster_absent_ranks(const sf_roster *roster);

#endif
