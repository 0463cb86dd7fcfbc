#include "sampler/permutation.h"
#include "tests/c/support.h"

static void assert_bijection(uint64_t key, uint64_t count)
{
    bool *seen = calloc(count, sizeof *seen);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t element = sf_permute(key, count, i);
        expect(element < count && !seen[element], "element %" PRIu64 " of %" PRIu64, i, count);
        seen[element] = true;
    }
    free(seen);
}

static void every_size_gives_a_bijection(void **state)
{
    (void)state;
    for (uint64_t count = 1; count <= 300; count++)
        assert_bijection(sf_key_fold(0, count), count);
    for (uint64_t power = 512; power <= 65536; power *= 2) {
        for (uint64_t count = power - 1; count <= power + 1; count++)
            assert_bijection(count, count);
    }
}

static void huge_sizes_use_their_whole_range(void **state)
{
    (void)state;
    static const uint64_t counts[] = {48000000, (UINT64_C(1) << 32) + 1, UINT64_MAX};
    for (size_t i = 0; i < SF_COUNT(counts); i++) {
        unsigned upper = 0;
        for (uint64_t index = 0; index < 1000; index++) {
            uint64_t element = sf_permute(7, counts[i], index);
            assert_true(element < counts[i]);
            upper += element >= counts[i] / 2;
        }
        assert_in_range(upper, 430, 570);
    }
}

/* Which of the count! permutations a key selects. */
static size_t rank_of(uint64_t key, uint64_t count)
{
    uint64_t elements[5];
    size_t rank = 0;
    for (uint64_t i = 0; i < count; i++) {
        elements[i] = sf_permute(key, count, i);
        rank *= i + 1;
        for (uint64_t j = 0; j < i; j++)
            rank += elements[j] < elements[i];
    }
    return rank;
}

static void small_permutations_are_equally_likely(void **state)
{
    (void)state;
    enum {
        DRAWS_EACH = 100
    };
    /* The limits are chi-squared's 99.9th percentiles. */
    static const struct {
        uint64_t count, permutations;
        double limit;
    } cases[] = {{2, 2, 10.9}, {3, 6, 20.6}, {4, 24, 49.8}, {5, 120, 172.5}};
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        int drawn[120] = {0};
        for (uint64_t draw = 0; draw < DRAWS_EACH * cases[i].permutations; draw++)
            drawn[rank_of(sf_key_fold(i, draw), cases[i].count)]++;
        double chi_squared = 0;
        for (size_t k = 0; k < cases[i].permutations; k++)
            chi_squared += (double)(drawn[k] - DRAWS_EACH) * (drawn[k] - DRAWS_EACH) / DRAWS_EACH;
        expect(chi_squared < cases[i].limit, "%" PRIu64 ": %.1f", cases[i].count, chi_squared);
    }
}

static void folding_is_not_adding(void **state)
{
    (void)state;
    assert_int_equal(sf_key_fold(0, 0), 0xe220a8397b1dcdafU); /* SplitMix64's first output */
    assert_int_not_equal(sf_key_fold(sf_key_fold(0, 1), 2), sf_key_fold(sf_key_fold(0, 2), 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_gives_a_bijection),
        cmocka_unit_test(huge_sizes_use_their_whole_range),
        cmocka_unit_test(small_permutations_are_equally_likely),
        cmocka_unit_test(folding_is_not_adding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
