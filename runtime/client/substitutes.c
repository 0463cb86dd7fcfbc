#include "runtime/client/substitutes.h"

#include <inttypes.h>

void sf_gaps_close(sf_gaps *mending)
{
    sf_substitution_close(&mending->search);
    mending->dropped = 0;
}

int sf_gaps_add(sf_gaps *mending, const sf_client *client, const sf_borrowed *batch, uint32_t row,
                sf_failure *failure)
{
    if (!mending->search.gaps) {
        mending->first_gap = *failure;
        if (!sf_substitution_open(&mending->search, &client->open.feed.split, batch->position,
                                  batch->samples, client->open.stream.order.buckets))
            return sf_fail_memory(failure);
    }
    sf_substitution_add(&mending->search, row);
    mending->dropped += !batch->descriptors[row].pad;
    return 0;
}

static int try_candidate(sf_gaps *mending, sf_neighbors *neighbors, const sf_borrowed *batch,
                         sf_unpacked *unpacked, sf_judge *judge, uint32_t timeout_ms,
                         sf_failure *failure)
{
    sf_substitution *search = &mending->search;
    sf_candidate candidate;
    sf_neighbor neighbor;
    if (!sf_substitution_candidate(search, &candidate))
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%.800s; so are all %" PRIu32
                       " samples that could take a dropped one's place",
                       mending->first_gap.text, search->tried);
    int rc = sf_neighbors_get(neighbors, batch, candidate.step, candidate.rank, timeout_ms,
                              &neighbor, failure);
    if (rc != 0)
        return rc;
    if (candidate.row >= neighbor.count) {
        sf_substitution_settle(search, SF_CANDIDATE_ABSENT);
        return 0;
    }
    sf_descriptor substitute = neighbor.descriptors[candidate.row];
    substitute.position = batch->descriptors[candidate.gap].position;
    substitute.pad = true;
    const sf_stream_spec *stream = &neighbors->client->open.stream;
    rc = (neighbor.is_lasting ? sf_unpack_row : sf_unpack_copy)(
        unpacked, candidate.gap, stream, &neighbor.connection->arena, &substitute, failure);
    if (rc == 0 && judge)
        rc = judge->judge(judge, candidate.gap, failure);
    if (rc != 0 && rc != SF_CAUSE_DATA)
        return rc;
    sf_substitution_settle(search, rc == 0 ? SF_CANDIDATE_GOOD : SF_CANDIDATE_BAD);
    return 0;
}

int sf_gaps_fill(sf_gaps *mending, sf_neighbors *neighbors, const sf_borrowed *batch,
                 sf_unpacked *unpacked, sf_judge *judge, uint32_t timeout_ms, sf_failure *failure)
{
    uint64_t deadline_ms = sf_now_ms() + timeout_ms;
    int rc = 0;
    while (rc == 0 && !sf_substitution_is_done(&mending->search)) {
        uint32_t left_ms = (uint32_t)(deadline_ms - sf_min(sf_now_ms(), deadline_ms));
        rc = try_candidate(mending, neighbors, batch, unpacked, judge, left_ms, failure);
    }
    return rc;
}
