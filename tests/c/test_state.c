#include "runtime/client/state.h"
#include "tests/c/support.h"

enum {
    LANES = 256
};

static const char *const locations[] = {"https://user:secret@data.test/d/%ff.tar?token=secret",
                                        "/d/b.tar"};
static const sf_dataset_spec dataset = {.requirement = "cls", .shards = 2};
static const sf_mix_source_spec part = {.lanes = LANES};
static const uint64_t start = 0, weight = SF_FULL_WEIGHT;
static const sf_stream_spec stream = {
    .order = {.seed = UINT64_MAX, .epoch_size = UINT64_C(1) << 40, .lanes = LANES},
    .resume_order = {.epoch_size = UINT64_C(1) << 40, .lanes = LANES},
    .datasets = &dataset,
    .sources = &part,
    .weights = {1, 1, &start, &weight},
    .locations = locations,
    .shards = 2,
};
static const sf_dataset_identity identity = {.total_bytes = 200000 * SF_GIB,
                                             .piece_bytes = 4 * SF_MIB,
                                             .fingerprint_count = SF_MAX_STATE_FINGERPRINTS,
                                             .fingerprints = {{1, {{1, 0, UINT32_MAX}}}}};

static sf_resume_point *new_point(void)
{
    sf_resume_point *point = calloc(1, sf_resume_point_bytes(&stream.order));
    assert_non_null(point);
    return point;
}

/* A thousand passes into 200 TB of small samples, in the middle of large shards. */
static sf_resume_point *far_point(void)
{
    sf_resume_point *point = new_point();
    point->epoch = 180;
    point->position = stream.order.epoch_size - 1;
    for (uint64_t turn = 0; turn < LANES; turn++)
        point->cursors[turn] =
            (sf_lane_cursor){turn, 190000000 + turn, 900 * SF_GIB, 780000000000 + turn, {0}};
    return point;
}

static char *write_state(const sf_resume_point *point)
{
    char *json;
    sf_failure failure;
    expect(sf_state_write(&stream, &identity, point, &json, &failure) == 0, "%s", failure.text);
    return json;
}

static int read_state(const char *json, size_t bytes, sf_resume_point *point)
{
    sf_failure failure;
    char *copy = exact_copy(json, bytes);
    int rc = sf_state_read(&stream, &identity, copy, bytes, point, &failure);
    free(copy);
    return rc;
}

static void a_far_point_comes_back_whole_from_under_16_kb_without_secrets(void **state)
{
    (void)state;
    sf_resume_point *point = far_point(), *read = new_point();
    char *json = write_state(point);
    assert_in_range(strlen(json), 1, 16000);
    assert_null(strstr(json, "secret"));
    assert_null(strstr(json, "data.test"));
    assert_non_null(strstr(json, "%FF.tar"));
    assert_int_equal(read_state(json, strlen(json), read), 0);
    assert_memory_equal(read, point, sf_resume_point_bytes(&stream.order));
    free(json);
    free(read);
    free(point);
}

static void no_damage_gives_another_point(void **state)
{
    (void)state;
    sf_resume_point *point = far_point(), *read = new_point();
    memset(point->cursors + 3, 0, (LANES - 3) * sizeof(sf_lane_cursor));
    char *json = write_state(point);
    size_t bytes = strlen(json);
    for (size_t at = 0; at < bytes; at++) {
        assert_int_equal(read_state(json, at, read), SF_CAUSE_SETTING);
        char original = json[at];
        for (const char *other = "07: \"-x"; *other; other++) {
            json[at] = *other;
            if (read_state(json, bytes, read) < 0)
                continue;
            assert_true(read->epoch == point->epoch && read->position == point->position);
            if (strstr(json, "\"cursors\""))
                assert_memory_equal(read, point, sf_resume_point_bytes(&stream.order));
        }
        json[at] = original;
    }
    free(json);
    free(read);
    free(point);
}

static void going_back_within_an_endless_epoch_keeps_the_marks_of_its_start(void **state)
{
    (void)state;
    sf_resume_point *point = far_point();
    sf_lane_cursor at_start = {5, 6, 0, 7, {0}}, later = {5, 8, 512, 9, {1, 2, 3}};
    sf_resume_point_advance(point, &stream.order, &(sf_slot){.cursor_count = 1, .last = true},
                            &at_start);
    sf_resume_point_advance(point, &stream.order, &(sf_slot){.cursor_count = 1, .end_position = 64},
                            &later);
    sf_resume_point_move(point, &stream.order, 181, 100);
    assert_memory_equal(&point->cursors[5], &later, sizeof later);
    sf_resume_point_move(point, &stream.order, 181, 0);
    assert_memory_equal(&point->cursors[5], &at_start, sizeof at_start);
    sf_resume_point_move(point, &stream.order, 180, 0);
    assert_int_equal(point->cursors[5].before, 0);
    free(point);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_far_point_comes_back_whole_from_under_16_kb_without_secrets),
        cmocka_unit_test(no_damage_gives_another_point),
        cmocka_unit_test(going_back_within_an_endless_epoch_keeps_the_marks_of_its_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
