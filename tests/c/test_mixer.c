#include "sampler/mixer.h"
#include "tests/c/support.h"

enum {
    MAX_SOURCES = 7,
    PHASES = 3,
    POSITIONS = 600,
    MAX_BATCH = 6,
};

typedef struct {
    uint64_t starts[PHASES], weights[PHASES * MAX_SOURCES];
    uint32_t lanes[MAX_SOURCES];
    sf_schedule schedule;
} mix;

static void make_mix(mix *m, rng *random)
{
    uint32_t sources = 1 + (uint32_t)rng_below(random, MAX_SOURCES);
    for (uint32_t phase = 0; phase < PHASES; phase++) {
        m->starts[phase] = phase ? m->starts[phase - 1] + 1 + rng_below(random, POSITIONS / 3) : 0;
        uint64_t *row = m->weights + (size_t)phase * sources;
        for (uint32_t i = 0; i < sources; i++)
            row[i] = rng_below(random, 3) ? rng_below(random, SF_FULL_WEIGHT) : 0;
        row[rng_below(random, sources)] = SF_FULL_WEIGHT;
    }
    for (uint32_t i = 0; i < sources; i++)
        m->lanes[i] = 1U << rng_below(random, 5);
    assert_true(
        sf_schedule_open(&m->schedule, &(sf_weights){sources, PHASES, m->starts, m->weights}));
}

static void each_position_takes_one_sample_and_can_be_found_again(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        rng random = {seed};
        mix m;
        make_mix(&m, &random);
        for (uint64_t step = 0; step < POSITIONS; step++) {
            uint64_t position = seed % 2 ? step : (UINT64_C(1) << 62) - step;
            uint64_t before[MAX_SOURCES], after[MAX_SOURCES], risen = 0;
            sf_schedule_counts(&m.schedule, position, before);
            sf_schedule_counts(&m.schedule, position + 1, after);
            for (uint32_t i = 0; i < m.schedule.given.sources; i++) {
                assert_in_range(after[i] - before[i], 0, 1);
                risen += after[i] - before[i];
                uint64_t next = sf_schedule_position(&m.schedule, i, before[i]);
                assert_true(after[i] > before[i] ? next == position : next > position);
            }
            assert_int_equal(risen, 1);
        }
        sf_schedule_close(&m.schedule);
    }
}

static void counts_stay_within_two_samples_of_the_weights(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        rng random = {seed};
        mix m;
        make_mix(&m, &random);
        uint32_t sources = m.schedule.given.sources;
        double total = 0;
        for (uint32_t i = 0; i < sources; i++)
            total += (double)m.weights[i];
        for (uint64_t position = 0; position <= m.starts[1]; position++) {
            uint64_t counts[MAX_SOURCES];
            sf_schedule_counts(&m.schedule, position, counts);
            for (uint32_t i = 0; i < sources; i++) {
                double error = (double)counts[i] - (double)position * (double)m.weights[i] / total;
                assert_true(error > -2 && error < 2 && (m.weights[i] || !counts[i]));
            }
        }
        sf_schedule_close(&m.schedule);
    }
}

static void ranks_together_pick_what_one_would(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        rng random = {seed};
        mix m;
        make_mix(&m, &random);
        uint32_t batch = 1 + (uint32_t)rng_below(&random, MAX_BATCH),
                 world = 1 + (uint32_t)rng_below(&random, 9);
        uint64_t from = rng_below(&random, POSITIONS), end = from + 1 + rng_below(&random, 60);
        sf_mixer whole, one_rank;
        sf_step all, own;
        assert_true(sf_mixer_open(&whole, &(sf_split){batch * world, 0, 1, SF_SLICE_PAD},
                                  &m.schedule, m.lanes));
        sf_mixer_step(&whole, from, end, &all);
        assert_int_equal(all.end.position, from + all.count);
        assert_int_equal(all.last, all.end.position == end);
        uint32_t joined = 0;
        for (uint32_t rank = 0; rank < world; rank++) {
            assert_true(sf_mixer_open(&one_rank, &(sf_split){batch, rank, world, SF_SLICE_PAD},
                                      &m.schedule, m.lanes));
            sf_mixer_step(&one_rank, from, end, &own);
            assert_int_equal(own.count, (all.count + world - 1) / world);
            for (uint32_t i = 0; i < own.count && !one_rank.picks[i].pad; i++, joined++) {
                assert_int_equal(one_rank.picks[i].position, whole.picks[joined].position);
                assert_in_range(one_rank.picks[i].position, from, all.end.position - 1);
            }
            sf_mixer_close(&one_rank);
        }
        assert_int_equal(joined, all.count);
        sf_mixer_close(&whole);
        sf_schedule_close(&m.schedule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_position_takes_one_sample_and_can_be_found_again),
        cmocka_unit_test(counts_stay_within_two_samples_of_the_weights),
        cmocka_unit_test(ranks_together_pick_what_one_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
