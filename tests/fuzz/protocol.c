/* The input is a client's OPEN, LIST or FETCH message, or the server's list of shards. */
#include "io/locations/matches.h"
#include "runtime/server/stream/sharing.h"
#include "tests/fuzz/specs.h"
#include "tests/fuzz/target.h"

static void read_as_open(const uint8_t *data, size_t bytes)
{
    sf_failure failure;
    sf_open_request open, again;
    uint8_t *message = malloc(bytes ? bytes : 1);
    if (!message ||
        !went_well(sf_open_request_decode(&open, memcpy(message, data, bytes), bytes, &failure),
                   &failure))
        return;
    /* Encoding reads all that the specs point to. */
    if (went_well(sf_open_request_encode(&again, &open.feed, &open.stream, &failure), &failure)) {
        insist(again.bytes <= open.bytes &&
               again.stream.resume_order.lanes == open.stream.resume_order.lanes);
        const sf_sharers sharers = {.first = sf_stream_key_of(&again)};
        const sf_stream_key key = sf_stream_key_of(&open);
        insist(sf_sharers_accept(&sharers, &key));
        sf_open_request_free(&again);
    } else {
        insist(strcmp(failure.text, "out of memory") == 0);
    }
    sf_open_request_free(&open);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_failure failure;
    sf_matches matches = {0};
    read_as_open(data, bytes);
    went_well(sf_matches_unpack(&matches, 1, (const char *)data, bytes, &failure), &failure);
    sf_matches_free(&matches);
    return 0;
}

void make_seeds(seed_taker *take)
{
    sf_failure failure;
    for (uint32_t sources = 1; sources <= 2; sources++) {
        sf_open_request open;
        insist(encode_example(&open, sources, &failure) == 0);
        take(open.message, open.bytes);
        sf_open_request_free(&open);
    }
    sf_matches matches = {0};
    size_t bytes;
    insist(sf_matches_add_file(&matches, "/d/a.tar", (sf_hint){.bytes = 9}, &failure) == 0);
    char *block = sf_matches_pack(&matches, &bytes);
    take(block, bytes);
    free(block);
    sf_matches_free(&matches);
}
