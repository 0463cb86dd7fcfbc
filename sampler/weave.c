#include "sampler/weave.h"

/* From the start of a round, skip the whole rounds before `position` in which every lane that is
 * left has a sample. Returns false if all lanes have ended. */
static bool skip_rounds(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                        uint64_t position)
{
    uint64_t live_lanes = 0;
    uint64_t rounds = UINT64_MAX;
    for (uint32_t turn = 0; turn < lanes; turn++) {
        uint64_t samples = lengths[turn].samples;
        uint64_t left = samples > weave->round ? samples - weave->round : 0;
        if (left == 0 && lengths[turn].final)
            continue;
        live_lanes++;
        if (left < rounds)
            rounds = left;
    }
    if (live_lanes == 0)
        return false;
    if ((position - weave->position) / live_lanes < rounds)
        rounds = (position - weave->position) / live_lanes;
    weave->round += rounds;
    weave->position += rounds * live_lanes;
    return true;
}

sf_weave_result sf_weave_advance(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                                 uint64_t position)
{
    while (weave->position < position) {
        if (weave->turn == 0 && !skip_rounds(weave, lengths, lanes, position))
            return SF_WEAVE_ENDED;
        for (; weave->turn < lanes && weave->position < position; weave->turn++) {
            if (lengths[weave->turn].samples > weave->round)
                weave->position++;
            else if (!lengths[weave->turn].final)
                return SF_WEAVE_STALLED;
        }
        if (weave->turn == lanes) {
            weave->turn = 0;
            weave->round++;
        }
    }
    return SF_WEAVE_REACHED;
}

void sf_weave_list_taken(const sf_weave *weave, uint32_t lanes, uint64_t *taken)
{
    const sf_weave at = *weave; /* a copy cannot alias `taken`, which keeps the loop cheap */
    for (uint32_t turn = 0; turn < lanes; turn++)
        taken[turn] = sf_even_taken(at, turn);
}
