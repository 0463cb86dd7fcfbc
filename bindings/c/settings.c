#include "bindings/c/internal.h"
#include "io/fields.h"
#include "io/pattern.h"

enum {
    DEFAULT_LANES = 256,
    DEFAULT_MAX_REQUESTS = 32,
    DEFAULT_STALL_TIMEOUT_MS = 30000,
    DEFAULT_RETRY_TIMEOUT_MS = 600000,
};

_Static_assert(SF_SHUFFLE_PIECES == (int)SF_ORDER_PIECES &&
                   SF_SHUFFLE_SHARDS == (int)SF_ORDER_SHARDS &&
                   SF_SHUFFLE_NONE == (int)SF_ORDER_STORAGE && SF_TAIL_PAD == (int)SF_SLICE_PAD &&
                   SF_TAIL_DROP == (int)SF_SLICE_DROP && SF_TAIL_EXACT == (int)SF_SLICE_EXACT,
               "the public values are passed on as they are");

int sf_settings_read(const sf_settings *given, sf_settings *settings, sf_failure *failure)
{
    if (!given || given->struct_size < offsetof(sf_settings, tail))
        return sf_fail(failure, SF_CAUSE_SETTING, "struct_size must be sizeof(sf_settings)");
    for (size_t i = sizeof *settings; i < given->struct_size; i++) {
        if (((const uint8_t *)given)[i])
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "a setting is newer than this library, version " SF_VERSION);
    }
    *settings = (sf_settings){0};
    memcpy(settings, given, sf_min(given->struct_size, sizeof *settings));
    if ((settings->url_count && !settings->urls) ||
        (settings->header_count && !settings->headers) ||
        (settings->required_field_count && !settings->required_fields))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "urls, headers or required_fields is NULL, but has a count");
    return 0;
}

static uint32_t or_default(uint32_t value, uint32_t fallback)
{
    return value ? value : fallback;
}

static int locate_shards(const sf_settings *settings, sf_strings *shards, sf_failure *failure)
{
    for (size_t i = 0; i < settings->url_count; i++) {
        int rc = sf_pattern_expand(settings->urls[i], shards, failure);
        if (rc < 0) {
            sf_failure_prefix(failure, "%s", sf_url_redact(settings->urls[i]).text);
            return rc;
        }
    }
    for (size_t i = 0; i < shards->count; i++) {
        char *location;
        int rc = sf_url_normalize(shards->items[i], &location, failure);
        if (rc < 0)
            return rc;
        free(shards->items[i]);
        shards->items[i] = location;
    }
    return 0;
}

static int make_feed_spec(const sf_settings *settings, sf_feed_spec *feed, sf_failure *failure)
{
    sf_ranks ranks;
    sf_reactor_kind reactor;
    int rc = sf_ranks_from_environment(&ranks, failure);
    if (settings->world_size) { /* the environment is only a hint then, and may be broken */
        ranks.rank = settings->rank;
        ranks.world_size = settings->world_size;
    } else if (rc < 0) {
        return rc;
    } else if (settings->rank) {
        return sf_fail(failure, SF_CAUSE_SETTING, "rank is set, so world_size must be too");
    }
    if (sf_reactor_kind_from_environment(&reactor, failure) < 0)
        return SF_CAUSE_SETTING;
    *feed = (sf_feed_spec){
        .split = {settings->batch_size, ranks.rank, ranks.world_size, settings->tail},
        .end_epoch = settings->end_epoch ? settings->end_epoch : UINT64_MAX,
        .local_ranks =
            (uint32_t)sf_min(or_default(ranks.local_ranks, UINT32_MAX), ranks.world_size),
        .max_requests = or_default(settings->max_requests, DEFAULT_MAX_REQUESTS),
        .reactor = reactor,
        .held_batches = (uint32_t)sf_clamp(settings->held_batches, 1, UINT32_MAX),
    };
    return 0;
}

/* The server has another working directory. `owned` keeps the new string. */
static int make_absolute(const char **path, sf_strings *owned, sf_failure *failure)
{
    if (!**path)
        return 0;
    char *absolute;
    int rc = sf_path_absolute(*path, &absolute, failure);
    if (rc < 0)
        return rc;
    if (!sf_strings_adopt(owned, absolute))
        return sf_fail_memory(failure);
    *path = absolute;
    return 0;
}

int sf_settings_encode(const sf_settings *settings, sf_open *open, sf_failure *failure)
{
    sf_feed_spec feed;
    sf_stream_spec stream = {
        .order = {settings->seed, settings->piece_bytes, settings->epoch_size,
                  or_default(settings->lanes, DEFAULT_LANES), settings->shuffle},
        .memory_bytes = settings->memory_bytes,
        .access = {.headers = settings->headers,
                   .header_count = (uint32_t)settings->header_count,
                   .stall_timeout_ms =
                       or_default(settings->stall_timeout_ms, DEFAULT_STALL_TIMEOUT_MS),
                   .retry_timeout_ms =
                       or_default(settings->retry_timeout_ms, DEFAULT_RETRY_TIMEOUT_MS)},
    };
    sf_access_read_environment(&stream.access);

    sf_strings shards = {0};
    sf_strings paths = {0};
    char *requirement = NULL;
    int rc = make_feed_spec(settings, &feed, failure);
    if (rc == 0)
        rc = sf_requirement_make(settings->required_fields, settings->required_field_count,
                                 &requirement, failure);
    if (rc == 0)
        rc = locate_shards(settings, &shards, failure);
    if (rc == 0)
        rc = make_absolute(&stream.access.ca_file, &paths, failure);
    if (rc == 0)
        rc = make_absolute(&stream.access.ca_folder, &paths, failure);
    stream.locations = (const char *const *)shards.items;
    stream.shards = (uint32_t)shards.count;
    stream.requirement = requirement;
    if (rc == 0)
        rc = sf_open_encode(open, &feed, &stream, failure);
    free(requirement);
    sf_strings_free(&paths);
    sf_strings_free(&shards);
    return rc;
}
