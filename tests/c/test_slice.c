#include "tests/c/lanes.h"

enum {
    MAX_RANKS = 9,
    MAX_BATCH = 7
};

/** One rank going through an epoch, learning the lanes' lengths only as it stalls. */
typedef struct {
    sf_slicer slicer;
    sf_lane_length known[MAX_LANES];
    sf_step step;
    uint64_t steps;
    bool finished;
} reader;

typedef struct {
    rng random;
    lane_set lanes;
    sf_split split;
    reader whole, ranks[MAX_RANKS];
    unsigned delivered[MAX_SAMPLES];
} epoch;

static void take_step(epoch *run, reader *rank)
{
    sf_weave from = rank->step.end;
    while (!sf_slicer_step(&rank->slicer, &from, rank->known, &rank->step))
        lanes_reveal(&run->lanes, rank->known, &rank->step.end, &run->random);
    /* A step comes if and only if the one before was not the last. */
    if (from.position > 0)
        assert_int_equal(rank->step.count == 0, rank->finished);
    assert_true(rank->step.count > 0 || rank->step.last);
    assert_true(rank->step.count <= rank->slicer.split.batch_size);
    rank->finished = rank->step.last;
    rank->steps += rank->step.count > 0;
}

static void assert_same_sample(const sf_pick *got, const sf_pick *want)
{
    assert_int_equal(got->position, want->position);
    assert_int_equal(got->turn, want->turn);
    assert_int_equal(got->index, want->index);
}

static uint64_t sort_key(const sf_pick *pick)
{
    static const uint8_t reversed[MAX_LANES] = {0, 8, 4, 12, 2, 10, 6, 14,
                                                1, 9, 5, 13, 3, 11, 7, 15};
    return (uint64_t)reversed[pick->turn] * MAX_SAMPLES + pick->position;
}

static void check_global_batch(epoch *run)
{
    uint64_t first = run->whole.step.end.position;
    take_step(run, &run->whole);
    const sf_pick *picks = run->whole.slicer.picks;
    for (uint32_t i = 0; i < run->whole.step.count; i++) {
        assert_in_range(picks[i].position, first, first + run->whole.step.count - 1);
        assert_same_sample(&picks[i], &run->lanes.woven[picks[i].position]);
        assert_true(i == 0 || sort_key(&picks[i - 1]) < sort_key(&picks[i]));
        assert_false(picks[i].pad);
    }
}

static void check_ranks(epoch *run)
{
    const sf_pick *global = run->whole.slicer.picks;
    uint32_t samples = run->whole.step.count;
    uint32_t world = run->split.world_size;
    uint32_t joined = 0;
    for (uint32_t r = 0; r < world; r++) {
        reader *rank = &run->ranks[r];
        take_step(run, rank);
        const sf_pick *picks = rank->slicer.picks;
        uint32_t own = samples / world + (r < samples % world);
        bool padded = run->split.tail == SF_SLICE_PAD && own * world < samples;
        assert_int_equal(rank->step.count, own + padded);
        for (uint32_t i = 0; i < own; i++) {
            assert_same_sample(&picks[i], &global[joined++]);
            assert_false(picks[i].pad);
            run->delivered[picks[i].position]++;
        }
        if (padded) {
            assert_true(picks[own].pad);
            assert_same_sample(&picks[own], own ? &picks[0] : &global[samples - 1]);
        }
    }
}

static void check_epoch(epoch *run)
{
    uint32_t world = run->split.world_size;
    uint32_t global = run->split.batch_size * world;
    sf_split split = {global, 0, 1, run->split.tail};
    assert_true(sf_slicer_open(&run->whole.slicer, &split, run->lanes.count));
    for (split = run->split; split.rank < world; split.rank++)
        assert_true(sf_slicer_open(&run->ranks[split.rank].slicer, &split, run->lanes.count));
    do {
        check_global_batch(run);
        check_ranks(run);
    } while (run->whole.step.count > 0);

    uint64_t samples = run->lanes.samples;
    uint64_t tail = split.tail == SF_SLICE_DROP ? 0 : samples % global;
    for (uint64_t position = 0; position < MAX_SAMPLES; position++)
        assert_int_equal(run->delivered[position], position < samples / global * global + tail);
    for (uint32_t r = 0; r < world; r++) {
        bool tail_step = tail > (split.tail == SF_SLICE_EXACT ? r : 0);
        assert_int_equal(run->ranks[r].steps, samples / global + tail_step);
        assert_int_equal(sf_split_steps(&run->ranks[r].slicer.split, samples), run->ranks[r].steps);
        sf_slicer_close(&run->ranks[r].slicer);
    }
    sf_slicer_close(&run->whole.slicer);
}

static void check_random_epochs(sf_slice_tail tail)
{
    for (uint64_t seed = 0; seed < 900; seed++) {
        epoch run = {.random = {seed}, .split = {.world_size = 1 + seed % MAX_RANKS, .tail = tail}};
        lanes_make(&run.lanes, &run.random);
        run.split.batch_size = 1 + (uint32_t)rng_below(&run.random, MAX_BATCH);
        check_epoch(&run);
    }
}

static void padded_ranks_join_into_the_global_batch(void **state)
{
    (void)state;
    check_random_epochs(SF_SLICE_PAD);
}

static void dropping_leaves_out_only_the_short_batch(void **state)
{
    (void)state;
    check_random_epochs(SF_SLICE_DROP);
}

static void exact_ranks_get_each_sample_once(void **state)
{
    (void)state;
    check_random_epochs(SF_SLICE_EXACT);
}

static void ranks_may_outnumber_the_samples(void **state)
{
    (void)state;
    for (uint32_t tail = SF_SLICE_PAD; tail <= SF_SLICE_EXACT; tail++) {
        epoch run = {
            .lanes = {2, {{1, true}, {1, true}}, 2, {{0, 0, 0, 0, false}, {0, 1, 1, 0, false}}},
            .split = {.batch_size = 3, .world_size = MAX_RANKS, .tail = tail},
        };
        check_epoch(&run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padded_ranks_join_into_the_global_batch),
        cmocka_unit_test(dropping_leaves_out_only_the_short_batch),
        cmocka_unit_test(exact_ranks_get_each_sample_once),
        cmocka_unit_test(ranks_may_outnumber_the_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
