#include "tests/c/lanes.h"

static void assert_taken(const lane_set *lanes, const sf_weave *weave, const sf_lane_length *known)
{
    uint64_t taken[MAX_LANES] = {0};
    for (uint64_t position = 0; position < weave->position; position++)
        taken[lanes->woven[position].turn]++;
    uint64_t listed[MAX_LANES];
    sf_weave_list_taken(weave, lanes->count, listed);
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        assert_int_equal(sf_weave_taken(weave, known, turn), taken[turn]);
        assert_int_equal(sf_min(listed[turn], known[turn].samples), taken[turn]);
    }
}

static void walk(uint64_t seed, uint64_t longest_jump, bool all_known)
{
    rng random = {seed};
    lane_set lanes;
    lanes_make(&lanes, &random);
    sf_lane_length partial[MAX_LANES] = {{0}};
    const sf_lane_length *known = all_known ? lanes.lengths : partial;
    sf_weave weave = {0};
    for (uint64_t target = 0; target <= lanes.samples;) {
        target += 1 + rng_below(&random, longest_jump);
        sf_weave_result result;
        while ((result = sf_weave_advance(&weave, known, lanes.count, target)) ==
               SF_WEAVE_STALLED) {
            assert_false(all_known);
            assert_taken(&lanes, &weave, known);
            lanes_reveal(&lanes, partial, &weave, &random);
        }
        assert_int_equal(result, target <= lanes.samples ? SF_WEAVE_REACHED : SF_WEAVE_ENDED);
        assert_int_equal(weave.position, sf_min(target, lanes.samples));
        assert_taken(&lanes, &weave, known);
    }
}

static void steps_and_jumps_follow_the_naive_weave(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        walk(seed, 1, true);
        walk(seed, 100, true);
    }
}

static void partial_knowledge_gives_the_same_weave(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        walk(seed, 1, false);
        walk(seed, 100, false);
    }
}

static void a_far_jump_does_not_go_round_by_round(void **state)
{
    (void)state;
    const uint64_t many = UINT64_C(1) << 50;
    const sf_lane_length lengths[] = {{many, true}, {3, true}, {0, true}, {2 * many, false}};
    sf_weave weave = {0};
    assert_int_equal(sf_weave_advance(&weave, lengths, 4, 4 * many), SF_WEAVE_STALLED);
    assert_int_equal(weave.position, 3 * many + 3);
    assert_int_equal(weave.round, 2 * many);
    assert_int_equal(weave.turn, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_and_jumps_follow_the_naive_weave),
        cmocka_unit_test(partial_knowledge_gives_the_same_weave),
        cmocka_unit_test(a_far_jump_does_not_go_round_by_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
