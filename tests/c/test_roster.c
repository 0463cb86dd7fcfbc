#include "runtime/server/exchange/roster.h"
#include "tests/c/support.h"

/* Four machines with two ranks each. This one has ranks 0 and 1, and has heard from the second. */
static sf_roster make_roster(void)
{
    sf_roster roster = {.stall_timeout_ms = 20000};
    sf_roster_reset(&roster, 8);
    roster.ranks[0].is_local = roster.ranks[1].is_local = true;
    sf_roster_hear(&roster, 2, 77, false, 0);
    sf_roster_hear(&roster, 3, 77, false, 0);
    return roster;
}

static unsigned relied_on(const sf_roster *roster)
{
    unsigned bits = 0;
    for (uint32_t rank = 0; rank < roster->world_size; rank++)
        bits |= (unsigned)sf_roster_relies_on(roster, rank) << rank;
    return bits;
}

static void a_machine_is_absent_as_a_whole_until_it_is_useful(void **state)
{
    (void)state;
    sf_roster roster = make_roster();
    assert_int_equal(relied_on(&roster), 0xfc);
    sf_roster_give_up(&roster, 3);
    assert_int_equal(relied_on(&roster), 0xf0);
    sf_roster_hear(&roster, 2, 78, false, 5000);
    assert_int_equal(sf_roster_absent_ranks(&roster), 2);
    sf_roster_hear(&roster, 2, 78, true, 6000);
    assert_int_equal(relied_on(&roster), 0xf4);
    sf_roster_reset(&roster, 0);
}

static void ranks_that_were_never_heard_cost_one_wait(void **state)
{
    (void)state;
    sf_roster roster = make_roster();
    sf_roster_give_up(&roster, 6);
    assert_int_equal(relied_on(&roster), 0x0c);
    sf_roster_reset(&roster, 0);
}

static void patience_follows_the_own_loads_and_the_peer_s_progress(void **state)
{
    (void)state;
    sf_roster roster = make_roster();
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 0), 3000);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 500), 4000);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 999999), 43000);
    sf_roster_note_load(&roster, 4000);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 500), 11000);
    assert_true(3 * sf_roster_ask_delay_ms(&roster) < 10000);
    for (int i = 0; i < 100; i++)
        sf_roster_note_load(&roster, 10);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 0), 3020);
    sf_roster_hear(&roster, 2, 77, true, 2500);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 0), 4520);
    assert_int_equal(sf_roster_deadline_ms(&roster, 4, 1000, 0), 3020);
    sf_roster_hear(&roster, 2, 77, true, 90000);
    assert_int_equal(sf_roster_deadline_ms(&roster, 2, 1000, 0), 1000 + 4 * 2020);
    sf_roster_reset(&roster, 0);
}

static void owners_are_spread_over_the_ranks(void **state)
{
    (void)state;
    sf_roster roster = make_roster();
    unsigned owned[8] = {0};
    for (uint32_t number = 0; number < 256; number++)
        assert_int_equal(sf_roster_owner(&roster, number % 3, number, 256), number / 32);
    for (uint32_t source = 0; source < 400; source++) {
        owned[sf_roster_owner(&roster, source, 0, 1)]++;
        assert_in_range(sf_roster_owner(&roster, source, 1, 2), 4, 7);
    }
    for (size_t rank = 0; rank < SF_COUNT(owned); rank++)
        assert_in_range(owned[rank], 48, 52);
    sf_roster_reset(&roster, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_machine_is_absent_as_a_whole_until_it_is_useful),
        cmocka_unit_test(ranks_that_were_never_heard_cost_one_wait),
        cmocka_unit_test(patience_follows_the_own_loads_and_the_peer_s_progress),
        cmocka_unit_test(owners_are_spread_over_the_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
