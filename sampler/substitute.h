/* Chooses the substitute for a sample that is dropped after slicing. docs/order.md is the
 * specification.
 *
 * A slot is an index in a sorted global batch. A gap is a row of the rank's batch that has lost its
 * sample, and it takes the first good one of its candidates. With four slots, and one neighbouring
 * step on each side, the gap X tries them in this order:
 *
 *                slot 0   1   2   3
 *     step -1         5   2   3   4
 *     step  0        11   X   9  10
 *     step +1         8   1   6   7
 *
 * First comes its own slot in later and then earlier steps, which no other gap tries at that stage.
 * Then come those steps' other slots. Its own batch comes last, because a sample from there is sure
 * to appear twice.
 *
 * The caller fetches and judges the candidates. All gaps try their first one before any tries its
 * second, so that only one step is needed at a time. */
#ifndef SF_SAMPLER_SUBSTITUTE_H
#define SF_SAMPLER_SUBSTITUTE_H

#include "sampler/slice.h"

#define SF_MAX_CANDIDATES 16384

/** A sample that could fill `gap`. It is in `row` of the batch that `rank` gets `step` steps after
 * the gap's own. */
typedef struct {
    uint32_t gap;
    int32_t step;
    uint32_t rank, row;
} sf_candidate;

typedef enum {
    SF_CANDIDATE_GOOD,
    SF_CANDIDATE_BAD,
    SF_CANDIDATE_ABSENT, /* its step is a later one, and the epoch has no such full step */
} sf_candidate_verdict;

/** The search for one batch. All zero is a finished one. */
typedef struct {
    sf_split split;
    uint64_t samples; /* in the global batch */
    uint32_t later_steps, earlier_steps;
    uint32_t tried; /* how many candidates each open gap has rejected in earlier rounds */
    /* The gaps before `kept` stay open for the next round, and those from `next` on have yet to be
     * tried in this one. */
    uint32_t *gaps;
    uint32_t kept, next, count;
    /* A bit for each sample that is known to be bad, so that other gaps pass over it. Each step has
     * `width` of them, for the slots from the rank's first on. */
    uint8_t *bad;
    uint32_t width, max_steps;
} sf_substitution;

/** Begin a search with no gaps, for the global batch of `samples` samples at `position`. With
 * buckets, only that batch is searched, since its neighbours have other shapes. Returns
 * false if memory is short, leaving nothing to close. */
bool sf_substitution_open(sf_substitution *search, const sf_split *split, uint64_t position,
                          uint64_t samples, bool has_buckets);
void sf_substitution_close(sf_substitution *search);
/** Add each gap once, before the first candidate is asked for. */
void sf_substitution_add(sf_substitution *search, uint32_t gap);

static inline bool sf_substitution_is_done(const sf_substitution *search)
{
    return search->count == 0;
}

/** Find the candidate that an unfinished search needs judged next. It stays the same until
 * sf_substitution_settle(). Returns false, with only out->gap set, if that gap has none left. */
bool sf_substitution_candidate(sf_substitution *search, sf_candidate *out);
/** Record the caller's judgement of the current candidate. A good one fills its gap. */
void sf_substitution_settle(sf_substitution *search, sf_candidate_verdict verdict);

#endif
