#include "io/formats/adjacency.h"
#include "tests/c/support.h"

static uint64_t bits_of(const char *field)
{
    return sf_adjacency_field_bits(sf_hash_text(field));
}

static void a_key_may_return_with_a_field_that_it_had(void **state)
{
    (void)state;
    sf_adjacency adjacency = {0};
    assert_true(sf_adjacency_note(&adjacency, 1, bits_of(".jpg") | bits_of(".txt")));
    assert_true(sf_adjacency_note(&adjacency, 2, bits_of(".cls")));
    assert_true(sf_adjacency_note(&adjacency, 1, bits_of(".png") | bits_of(".txt")));
    assert_false(sf_adjacency_note(&adjacency, 1, bits_of(".cls")));
    sf_adjacency_free(&adjacency);
}

static bool tell(sf_adjacency *from, sf_adjacency *to)
{
    bool is_sound = true;
    for (uint32_t i = 0; i < from->unusual_count; i++)
        is_sound &= sf_adjacency_check(to, from->unusual[i], false);
    from->unusual_count = 0;
    return is_sound;
}

static void halves_on_two_machines_are_found_by_all(void **state)
{
    (void)state;
    sf_adjacency machines[3] = {0};
    for (uint64_t key = 0; key < 3000; key++)
        assert_true(sf_adjacency_check(&machines[key % 3],
                                       (sf_adjacency_sample){0, key, bits_of(".jpg")}, true));
    assert_true(
        sf_adjacency_check(&machines[0], (sf_adjacency_sample){0, 1000, bits_of(".cls")}, true));
    assert_int_equal(machines[0].unusual_count, 2); /* with its very first sample */
    assert_false(tell(&machines[0], &machines[1]));
    assert_false(tell(&machines[1], &machines[2]));
    for (size_t i = 0; i < SF_COUNT(machines); i++)
        sf_adjacency_free(&machines[i]);
}

static void common_fields_are_told_apart(void **state)
{
    (void)state;
    static const char *const fields[] = {".jpg", ".png", ".jpeg", ".webp", ".cls", ".txt", ".json",
                                         ".npy", ".mp4", ".wav",  ".flac", ".mp3", ".pth"};
    for (size_t a = 0; a < SF_COUNT(fields); a++) {
        for (size_t b = 0; b < SF_COUNT(fields); b++) {
            sf_adjacency adjacency = {0};
            sf_adjacency_note(&adjacency, 7, bits_of(fields[a]));
            expect(sf_adjacency_note(&adjacency, 7, bits_of(fields[b])) == (a == b), "%s %s",
                   fields[a], fields[b]);
            sf_adjacency_free(&adjacency);
        }
    }
}

static void millions_of_keys_take_bounded_memory_and_still_show_halves(void **state)
{
    (void)state;
    sf_adjacency adjacency = {0};
    unsigned found = 0;
    for (uint64_t key = 0; key < 3000000; key++)
        assert_true(sf_adjacency_note(&adjacency, key, bits_of(".jpg")));
    assert_true(adjacency.capacity <= 1 << 18);
    for (uint64_t key = 0; key < 2000; key++)
        found += !sf_adjacency_note(&adjacency, key, bits_of(".cls"));
    assert_true(found > 5);
    sf_adjacency_free(&adjacency);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_may_return_with_a_field_that_it_had),
        cmocka_unit_test(halves_on_two_machines_are_found_by_all),
        cmocka_unit_test(common_fields_are_told_apart),
        cmocka_unit_test(millions_of_keys_take_bounded_memory_and_still_show_halves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
