#include "sampler/curriculum.h"
#include "sampler/weights.h"
#include "tests/c/support.h"

#include <float.h>
#include <math.h>

static void weights_are_rounded_against_the_largest(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        double given[3];
        uint64_t want[3];
    } cases[] = {
        {"exact", {2, 1, 0}, {SF_FULL_WEIGHT, SF_FULL_WEIGHT / 2, 0}},
        {"to the nearest", {1, 2, 3}, {1431655765, 2863311531, SF_FULL_WEIGHT}},
        {"a half goes up", {0x1p33, 3, 5}, {SF_FULL_WEIGHT, 2, 3}},
        {"a tiny one stays", {DBL_MAX, DBL_MIN, 0}, {SF_FULL_WEIGHT, 1, 0}},
        {"all tiny", {0, DBL_TRUE_MIN, 0}, {0, SF_FULL_WEIGHT, 0}},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        uint64_t row[3];
        sf_weights_round(cases[i].given, 3, row);
        expect(memcmp(row, cases[i].want, sizeof row) == 0, "%s", cases[i].name);
    }
}

static void lanes_follow_the_largest_share_of_any_phase(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint32_t lanes, phases;
        uint64_t weights[6];
        uint32_t want[3];
    } cases[] = {
        {"rounded up", 256, 1, {90, 9, 1}, {256, 32, 4}},
        {"exact shares", 256, 1, {2, 1, 1}, {128, 64, 64}},
        {"just above", 256, 1, {SF_FULL_WEIGHT, SF_FULL_WEIGHT - 1, 0}, {256, 128, 4}},
        {"two phases", 256, 2, {1, 0, 0, 0, 7, 1}, {256, 256, 32}},
        {"below the minimum", 2, 1, {90, 9, 0}, {2, 2, 2}},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        const sf_weights weights = {3, cases[i].phases, (uint64_t[]){0, 10}, cases[i].weights};
        uint32_t lanes[3];
        sf_weights_assign_lanes(&weights, cases[i].lanes, false, lanes);
        expect(memcmp(lanes, cases[i].want, sizeof lanes) == 0, "%s", cases[i].name);
    }
}

static void many_sources_start_from_fewer_lanes_in_order_2(void **state)
{
    (void)state;
    static const uint32_t cases[][2] = {{64, 4}, {65, 2}, {128, 2}, {129, 1}, {SF_MAX_SOURCES, 1}};
    static const uint64_t row[SF_MAX_SOURCES] = {SF_FULL_WEIGHT, 1};
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        const sf_weights weights = {cases[i][0], 1, (uint64_t[]){0}, row};
        uint32_t lanes[SF_MAX_SOURCES];
        sf_weights_assign_lanes(&weights, 256, true, lanes);
        expect(lanes[0] == 256 && lanes[1] == cases[i][1], "%u sources", cases[i][0]);
        sf_weights_assign_lanes(&weights, 256, false, lanes);
        assert_int_equal(lanes[1], 4);
    }
}

static void a_seed_is_hashed_with_the_source(void **state)
{
    (void)state;
    assert_int_equal(sf_source_seed(1337, 2), 0xcdc552b9529dafcdU); /* from the reference */
    assert_int_not_equal(sf_source_seed(1, 0), sf_source_seed(0, 1));
}

static void assert_band(const sf_band *band, double threshold, uint64_t first, uint64_t second)
{
    assert_true(band->threshold == threshold);
    assert_int_equal(band->count, 2);
    assert_int_equal(band->ids[0], first);
    assert_int_equal(band->ids[1], second);
}

static const double difficulty[] = {4, 1, 9, 0, 5};

static void empty_and_repeated_bands_are_left_out(void **state)
{
    (void)state;
    sf_band bands[] = {{.threshold = 5}, {.threshold = 1}, {.threshold = 2}, {.threshold = 1}};
    uint64_t ids[5];
    assert_int_equal(sf_bands_fill(bands, 4, &(sf_rated_samples){difficulty, NULL, 5}, ids), 2);
    assert_band(&bands[0], 1, 1, 3);
    assert_band(&bands[1], 5, 0, 4);
    assert_true(sf_band_weight(&bands[0], 1) == 2);
    assert_true(sf_band_weight(&bands[1], 2) == 0);
    assert_true(sf_band_weight(&bands[1], INFINITY) == 2);

    *bands = (sf_band){.threshold = -1};
    assert_int_equal(sf_bands_fill(bands, 1, &(sf_rated_samples){difficulty, NULL, 5}, ids), 0);
}

static void bands_keep_the_ids_of_a_subset_in_its_order(void **state)
{
    (void)state;
    sf_band bands[] = {{.threshold = 1}, {.threshold = 5}};
    uint64_t ids[5];
    const sf_rated_samples samples = {difficulty, (uint64_t[]){50, 40, 30, 20, 10}, 5};
    assert_int_equal(sf_bands_fill(bands, 2, &samples, ids), 2);
    assert_band(&bands[0], 1, 40, 20);
    assert_band(&bands[1], 5, 50, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_are_rounded_against_the_largest),
        cmocka_unit_test(lanes_follow_the_largest_share_of_any_phase),
        cmocka_unit_test(many_sources_start_from_fewer_lanes_in_order_2),
        cmocka_unit_test(a_seed_is_hashed_with_the_source),
        cmocka_unit_test(empty_and_repeated_bands_are_left_out),
        cmocka_unit_test(bands_keep_the_ids_of_a_subset_in_its_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
