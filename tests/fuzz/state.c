/* The input is a state, for a plain stream or for a mix. */
#include "runtime/client/state.h"
#include "tests/fuzz/specs.h"
#include "tests/fuzz/target.h"

static const sf_dataset_identity identity = {.total_bytes = SF_GIB,
                                             .piece_bytes = 4096,
                                             .fingerprint_count = 1,
                                             .fingerprints = {{0, {{1, 0, UINT32_MAX}}}}};

static void read_for(const sf_stream_spec *stream, const char *json, size_t bytes)
{
    sf_failure failure;
    sf_resume_point *point = malloc(sf_resume_point_bytes(&stream->resume_order));
    char *again = NULL;
    if (point &&
        went_well(sf_state_read(stream, &identity, json, bytes, point, &failure), &failure)) {
        insist(sf_resume_point_check(&stream->resume_order, point->epoch, point->position,
                                     &failure) == 0);
        went_well(sf_state_write(stream, &identity, point, &again, &failure), &failure);
    }
    free(again);
    free(point);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_failure failure;
    uint64_t epoch;
    went_well(sf_state_epoch((const char *)data, bytes, &epoch, &failure), &failure);
    uint32_t version, lanes;
    if (went_well(sf_state_order((const char *)data, bytes, &version, &lanes, &failure), &failure))
        insist(version >= 1 && version <= SF_LATEST_ORDER && lanes <= SF_MAX_LANES);
    for (uint32_t sources = 1; sources <= 2; sources++) {
        sf_open_request open;
        if (!went_well(encode_example(&open, sources, &failure), &failure))
            continue;
        read_for(&open.stream, (const char *)data, bytes);
        sf_open_request_free(&open);
    }
    return 0;
}

void make_seeds(seed_taker *take)
{
    for (uint32_t sources = 1; sources <= 2; sources++) {
        sf_failure failure;
        sf_open_request open;
        char *json, *list;
        insist(encode_example(&open, sources, &failure) == 0);
        sf_resume_point *point = calloc(1, sf_resume_point_bytes(&open.stream.resume_order));
        insist(point);
        point->epoch = 3;
        point->position = 64;
        point->cursors[1] = (sf_lane_cursor){1, 2, 1024, 9, {300, 512, 77}};
        insist(sf_state_write(&open.stream, &identity, point, &json, &failure) == 0);
        insist(asprintf(&list, "[%s,%s]", json, json) > 0);
        take(json, strlen(json));
        take(list, strlen(list));
        free(list);
        free(json);
        free(point);
        sf_open_request_free(&open);
    }
}
