#include "sampler/tokens/weave.h"

#include "sampler/arithmetic.h"

#include <stdlib.h>
#include <string.h>

#define POINTS (UINT64_C(1) << 32)
#define POINTS_A_TRACK (POINTS / SF_TRACKS)

struct sf_woven {
    uint64_t point, position;
    sf_sequence_pick pick;
};

static void place_lanes(uint64_t *points, const uint64_t *weights, uint32_t lanes)
{
    uint64_t total = 0;
    for (uint32_t lane = 0; lane < lanes; lane++)
        total += weights[lane];
    for (uint64_t lane = 0, sum = 0; lane < lanes; sum += weights[lane++])
        points[lane] = total ? sf_scale(sum, POINTS, 0, total) : lane * POINTS / lanes;
}

bool sf_token_weave_open(sf_token_weave *weave, const sf_split *split, const sf_schedule *schedule,
                         const uint32_t *lanes, const uint64_t *weights)
{
    uint32_t sources = schedule->given.sources;
    *weave = (sf_token_weave){
        .split = *split,
        .schedule = schedule,
        .picks = calloc(split->batch_size, sizeof *weave->picks),
        .first_lanes = calloc((size_t)sources + 1, sizeof *weave->first_lanes),
        .visits = calloc((size_t)sources * SF_TRACKS, sizeof *weave->visits),
        .batch = calloc((size_t)split->batch_size * split->world_size, sizeof *weave->batch),
    };
    if (!weave->picks || !weave->first_lanes || !weave->visits || !weave->batch)
        return false;
    for (uint32_t source = 0; source < sources; source++)
        weave->first_lanes[source + 1] = weave->first_lanes[source] + lanes[source];
    weave->lane_points = calloc(2 * (size_t)weave->first_lanes[sources] + 1, sizeof(uint64_t));
    if (!weave->lane_points)
        return false;
    weave->given = weave->lane_points + weave->first_lanes[sources];
    for (uint32_t source = 0; source < sources; source++) {
        uint32_t first = weave->first_lanes[source];
        place_lanes(weave->lane_points + first, weights + first, lanes[source]);
    }
    return true;
}

void sf_token_weave_close(sf_token_weave *weave)
{
    free(weave->picks);
    free(weave->first_lanes);
    free(weave->lane_points);
    free(weave->visits);
    free(weave->batch);
    *weave = (sf_token_weave){0};
}

/* How far a track has come in the schedule when it has had its positions before `position`. Each is
 * one ahead of the one before it, so that a stretch of positions has the weights' shares too. */
static uint64_t progress_of(uint32_t turn, uint64_t position)
{
    return (position + SF_TRACKS - 1 - turn) / SF_TRACKS + turn;
}

static void count_visits(sf_token_weave *weave, uint32_t turn, uint64_t position)
{
    const sf_weights *given = &weave->schedule->given;
    uint64_t before[SF_MAX_SOURCES];
    uint64_t after[SF_MAX_SOURCES];
    memset(before, 0, given->sources * sizeof *before);
    memset(after, 0, given->sources * sizeof *after);
    for (uint32_t phase = 0; phase < given->phases && given->starts[phase] < position; phase++) {
        uint64_t end =
            phase + 1 < given->phases ? sf_smaller(given->starts[phase + 1], position) : position;
        sf_schedule_deal(weave->schedule, phase, progress_of(turn, given->starts[phase]), before);
        sf_schedule_deal(weave->schedule, phase, progress_of(turn, end), after);
    }
    for (size_t source = 0; source < given->sources; source++)
        weave->visits[source * SF_TRACKS + sf_lane_reverse(turn, SF_TRACKS)] =
            after[source] - before[source];
}

/* How many of a track's first `visits` have a point below `point`, counted from the track's start.
 * The even ones lie in its lower half, and so on within each half. */
static uint64_t visits_below(uint64_t visits, uint64_t point)
{
    uint64_t count = 0;
    for (uint64_t half = POINTS_A_TRACK / 2; half > 0; half /= 2) {
        uint64_t even = (visits + 1) / 2;
        count += point & half ? even : 0;
        visits = point & half ? visits - even : even;
    }
    return count;
}

static void count_given(sf_token_weave *weave, uint32_t source)
{
    const uint64_t *visits = weave->visits + (size_t)source * SF_TRACKS;
    uint64_t track = 0;
    uint64_t in_earlier_tracks = 0;
    uint64_t in_earlier_lanes = 0;
    for (uint32_t lane = weave->first_lanes[source]; lane < weave->first_lanes[source + 1];
         lane++) {
        uint64_t end =
            lane + 1 < weave->first_lanes[source + 1] ? weave->lane_points[lane + 1] : POINTS;
        for (; track < end / POINTS_A_TRACK; track++)
            in_earlier_tracks += visits[track];
        uint64_t below =
            in_earlier_tracks +
            (track < SF_TRACKS ? visits_below(visits[track], end % POINTS_A_TRACK) : 0);
        weave->given[lane] = below - in_earlier_lanes;
        in_earlier_lanes = below;
    }
}

void sf_token_weave_seek(sf_token_weave *weave, uint64_t position)
{
    weave->position = position;
    for (uint32_t turn = 0; turn < SF_TRACKS; turn++)
        count_visits(weave, turn, position);
    for (uint32_t source = 0; source < weave->schedule->given.sources; source++)
        count_given(weave, source);
}

static struct sf_woven weave_next(sf_token_weave *weave)
{
    uint64_t position = weave->position++;
    uint32_t turn = position % SF_TRACKS;
    uint32_t track = sf_lane_reverse(turn, SF_TRACKS);
    uint32_t source = sf_schedule_dealt_to(
        weave->schedule, sf_schedule_phase(weave->schedule, position), progress_of(turn, position));
    uint64_t visit = weave->visits[(size_t)source * SF_TRACKS + track]++;
    uint64_t point =
        track * POINTS_A_TRACK + sf_lane_reverse(visit % POINTS_A_TRACK, POINTS_A_TRACK);
    uint32_t lane = weave->first_lanes[source];
    lane += sf_last_up_to(weave->lane_points + lane, sizeof(uint64_t),
                          weave->first_lanes[source + 1] - lane, point);
    return (struct sf_woven){point, position, {.lane = lane, .index = weave->given[lane]++}};
}

static int compare_positions(const void *left, const void *right)
{
    const struct sf_woven *a = left;
    const struct sf_woven *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static int compare_points(const void *left, const void *right)
{
    const struct sf_woven *a = left;
    const struct sf_woven *b = right;
    return a->point == b->point ? compare_positions(a, b)
                                : (a->point > b->point) - (a->point < b->point);
}

/* A rank that took one sequence of another's lane would first have to tokenise all of that lane. So
 * where every rank has a range of points of its own, a short batch is cut at those ranges too. */
static sf_run run_of(const sf_token_weave *weave, uint64_t sequences)
{
    const sf_split *split = &weave->split;
    sf_run run = sf_split_run(split, sequences);
    run.picked *= !run.all_pad;
    if (run.count == 0 || SF_TRACKS % split->world_size != 0)
        return run;
    run.first = run.picked = 0;
    for (uint64_t i = 0; i < sequences; i++) {
        uint64_t rank = weave->batch[i].point * split->world_size / POINTS;
        run.first += rank < split->rank;
        run.picked += rank == split->rank;
    }
    return run;
}

uint32_t sf_token_weave_step(sf_token_weave *weave, uint64_t sequences)
{
    for (uint64_t i = 0; i < sequences; i++)
        weave->batch[i] = weave_next(weave);
    qsort(weave->batch, sequences, sizeof *weave->batch, compare_points);
    sf_run run = run_of(weave, sequences);
    struct sf_woven *own = weave->batch + run.first;
    for (uint32_t row = 0; row < run.picked; row++)
        own[row].pick.row = row;
    qsort(own, run.picked, sizeof *own, compare_positions);
    for (uint32_t i = 0; i < run.picked; i++)
        weave->picks[i] = own[i].pick;
    weave->pick_count = run.picked;
    return run.count;
}
