#include "sampler/weave.h"

/* From the start of a round, skip the rounds in which no lane ends. False if all have ended. */
static bool skip_rounds(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                        uint64_t position)
{
    uint64_t alive = 0;
    uint64_t rounds = UINT64_MAX;
    for (uint32_t turn = 0; turn < lanes; turn++) {
        uint64_t samples = lengths[turn].samples;
        uint64_t left = samples > weave->round ? samples - weave->round : 0;
        if (left == 0 && lengths[turn].final)
            continue;
        alive++;
        if (left < rounds)
            rounds = left;
    }
    if (alive == 0)
        return false;
    if ((position - weave->position) / alive < rounds)
        rounds = (position - weave->position) / alive;
    weave->round += rounds;
    weave->position += rounds * alive;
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
    return SF_WEAVE_ARRIVED;
}
