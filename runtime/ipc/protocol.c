/* The OPEN message. */
#include "runtime/ipc/protocol.h"

#include "io/locations/pattern.h"
#include "runtime/ipc/bucket_cursors.h"

#include <inttypes.h>

enum {
    MAX_BATCH_SIZE = 1 << 20,
    MAX_WORLD_SIZE = 1 << 20,
    MAX_REQUESTS = 1024,
    MAX_HEADERS = 256,
    MAX_FIELDS = 1 << 20,
    /* A dataset's strings start with its access texts, its two requirements, its filters and its
     * buckets. */
    DATASET_STRINGS = SF_ACCESS_TEXTS + 4,
    MAX_TOKEN_LENGTH = 1 << 24,
};
#define MIN_MEMORY_BYTES SF_MIB
#define MAX_SIZE_BYTES (1024 * SF_GIB)

/* An OPEN message holds, in this order: this head, a head for each dataset and each source, the
 * phases' starts and weights, the shards' hints, and the sources' ids. Terminated strings follow:
 * the cache's and the exchange's folder, the shards' locations, and then each dataset's own
 * strings. */
typedef struct {
    sf_feed_spec feed;
    sf_order_settings order;
    uint64_t memory_bytes, cache_bytes, skips_damage;
    uint32_t shards, datasets, sources, phases;
} open_head;

typedef struct {
    uint64_t expected_samples;
    uint32_t stall_timeout_ms, retry_timeout_ms;
    uint32_t header_count, index_count, environment_count, index_is_own;
    uint32_t shards, with_ids, container, field_count;
} dataset_head;

typedef struct {
    uint64_t seed, id_count;
    uint32_t dataset, lanes;
} source_head;

_Static_assert(sizeof(open_head) == 184 && sizeof(dataset_head) == 48 && sizeof(sf_hint) == 24 &&
                   sizeof(source_head) == 24,
               "no padding, which would be sent uninitialised");

static int fail_malformed(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SYSTEM, "malformed message from a client");
}

static int check_lanes(uint32_t lanes, sf_failure *failure)
{
    if (sf_check_range("lanes", lanes, 1, SF_MAX_LANES, failure))
        return SF_CAUSE_SETTING;
    if (lanes & (lanes - 1))
        return sf_fail(failure, SF_CAUSE_SETTING, "lanes must be a power of two, not %" PRIu32,
                       lanes);
    return 0;
}

static int check_shape(const open_head *head, sf_failure *failure)
{
    const sf_order_settings *order = &head->order;
    const char *what = order->buckets ? "buckets" : "tokens";
    if (!order->buckets && !order->token_length)
        return 0;
    if (order->buckets && order->token_length)
        return sf_fail(failure, SF_CAUSE_SETTING, "tokens and buckets do not go together");
    if (order->version < 2)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "order=1, which a state of that order also selects, has no %s", what);
    if (head->feed.split.tail == SF_SLICE_EXACT)
        return sf_fail(failure, SF_CAUSE_SETTING, "with %s, tail must be \"pad\" or \"drop\"",
                       what);
    if (head->sources > head->datasets)
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "a curriculum does not go with %s; use a Mix with a schedule, of datasets with filters",
            what);
    if (order->buckets && order->mode >= SF_ORDER_SAMPLES)
        return sf_fail(failure, SF_CAUSE_SETTING, "shuffle=\"samples\" does not go with buckets");
    if (order->token_length && !order->epoch_size)
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the number of packed sequences is not known beforehand, so tokens needs epoch_size");
    return order->buckets
               ? sf_check_range("the number of buckets", order->buckets, 1, SF_MAX_BUCKETS, failure)
               : sf_check_range("the length of a sequence", order->token_length, 1,
                                MAX_TOKEN_LENGTH, failure);
}

static int check_head(const open_head *head, sf_failure *failure)
{
    const sf_split *split = &head->feed.split;
    const sf_order_settings *order = &head->order;
    if (sf_check_range("batch_size", split->batch_size, 1, MAX_BATCH_SIZE, failure) ||
        sf_check_range("world_size", split->world_size, 1, MAX_WORLD_SIZE, failure) ||
        sf_check_range("rank", split->rank, 0, split->world_size - 1, failure) ||
        sf_check_range("tail", split->tail, 0, SF_SLICE_EXACT, failure) ||
        sf_check_range("shuffle", order->mode, 0, SF_ORDER_LOOKUP, failure) ||
        sf_check_range("order", order->version, 1, SF_LATEST_ORDER, failure) ||
        check_lanes(order->lanes, failure) ||
        sf_check_range("epoch_size", order->epoch_size, 0, SF_MAX_POSITION, failure) ||
        sf_check_range("max_requests", head->feed.max_requests, 1, MAX_REQUESTS, failure) ||
        sf_check_range("held_batches", head->feed.held_batches, 1, SF_RING_MIN_SLOTS, failure) ||
        sf_check_range("the number of sources", head->sources, 1, SF_MAX_SOURCES, failure) ||
        sf_check_range("the number of datasets", head->datasets, 1, head->sources, failure) ||
        sf_check_range("the number of steps in a schedule", head->phases, 1, SF_MAX_PHASES,
                       failure) ||
        sf_check_range("the number of shards", head->shards, 1, SF_MAX_SHARDS, failure))
        return SF_CAUSE_SETTING;
    if (check_shape(head, failure))
        return SF_CAUSE_SETTING;
    if (head->sources > 1 && !order->epoch_size)
        return fail_malformed(failure);
    if (order->piece_bytes &&
        sf_check_range("piece_size in bytes", order->piece_bytes, 512, MAX_SIZE_BYTES, failure))
        return SF_CAUSE_SETTING;
    if (head->memory_bytes)
        return sf_check_range("memory in bytes", head->memory_bytes, MIN_MEMORY_BYTES,
                              MAX_SIZE_BYTES, failure);
    return 0;
}

/* What is left of a message. */
typedef struct {
    const uint8_t *at, *end;
} reader;

/* Returns NULL if the message is too short. All items are multiples of 8 bytes. */
static const void *take(reader *rest, uint64_t count, size_t item_bytes)
{
    const uint8_t *items = rest->at;
    if (count > (size_t)(rest->end - items) / item_bytes)
        return NULL;
    rest->at += count * item_bytes;
    return items;
}

static int take_strings(sf_open_request *open, reader *rest, uint64_t count, sf_failure *failure)
{
    if (count > (size_t)(rest->end - rest->at))
        return fail_malformed(failure);
    open->strings = calloc(count, sizeof *open->strings);
    if (!open->strings)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < count; i++) {
        open->strings[i] = (const char *)rest->at;
        rest->at = memchr(rest->at, 0, (size_t)(rest->end - rest->at));
        if (!rest->at)
            return fail_malformed(failure);
        rest->at++;
    }
    return 0;
}

static bool are_locations(const char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (sf_url_scheme(strings[i]) == SF_SCHEME_NONE)
            return false;
    }
    return true;
}

static int decode_datasets(sf_open_request *open, const dataset_head *heads, reader *rest,
                           sf_failure *failure)
{
    sf_stream_spec *stream = &open->stream;
    uint64_t count = 2 + (uint64_t)stream->shards;
    for (const dataset_head *head = heads; head < heads + stream->dataset_count; head++) {
        if (sf_check_range("stall_timeout in ms", head->stall_timeout_ms, 1, UINT32_MAX, failure) ||
            sf_check_range("the number of headers", head->header_count, 0, MAX_HEADERS, failure) ||
            sf_check_range("the number of fields", head->field_count, 0, MAX_FIELDS, failure) ||
            sf_check_range("the number of a dataset's shards", head->shards, 1, stream->shards,
                           failure))
            return SF_CAUSE_SETTING;
        if (head->container > SF_CONTAINER_PARQUET && head->container != SF_CONTAINER_UNKNOWN)
            return fail_malformed(failure);
        count += (uint64_t)DATASET_STRINGS + head->header_count + head->index_count +
                 head->environment_count + head->field_count;
    }
    int rc = take_strings(open, rest, count, failure);
    if (rc < 0)
        return rc;
    stream->cache_folder = open->strings[0];
    stream->exchange_folder = open->strings[1];
    stream->locations = open->strings + 2;

    const char *const *own = stream->locations + stream->shards;
    uint64_t shards = 0;
    for (uint32_t i = 0; i < stream->dataset_count; i++) {
        const dataset_head *head = &heads[i];
        const char *const *headers = own + DATASET_STRINGS;
        const char *const *fields =
            headers + head->header_count + head->index_count + head->environment_count;
        open->datasets[i] = (sf_dataset_spec){
            .access = {.headers = headers,
                       .header_count = head->header_count,
                       .environment = headers + head->header_count + head->index_count,
                       .environment_count = head->environment_count,
                       .stall_timeout_ms = head->stall_timeout_ms,
                       .retry_timeout_ms = head->retry_timeout_ms},
            .container = head->container,
            .requirement = own[SF_ACCESS_TEXTS],
            .row_requirement = own[SF_ACCESS_TEXTS + 1],
            .filters = own[SF_ACCESS_TEXTS + 2],
            .buckets = own[SF_ACCESS_TEXTS + 3],
            .fields = fields,
            .field_count = head->field_count,
            .index_is_own = head->index_is_own,
            .index = headers + head->header_count,
            .index_count = head->index_count,
            .first_shard = (uint32_t)shards,
            .shards = head->shards,
            .with_ids = head->with_ids,
            .expected_samples = head->expected_samples,
        };
        for (size_t text = 0; text < SF_ACCESS_TEXTS; text++)
            open->datasets[i].access.texts[text] = own[text];
        for (uint32_t h = 0; h < head->header_count; h++) {
            if (sf_access_check_header(headers[h], failure) < 0)
                return SF_CAUSE_SETTING;
        }
        if (!are_locations(open->datasets[i].index, head->index_count))
            return fail_malformed(failure);
        own = fields + head->field_count;
        shards += head->shards;
    }
    return shards == stream->shards && are_locations(stream->locations, shards)
               ? 0
               : fail_malformed(failure);
}

static int decode_sources(sf_open_request *open, const source_head *heads, reader *rest,
                          sf_failure *failure)
{
    sf_stream_spec *stream = &open->stream;
    /* A dataset's index can serve only one source with windows, so only bands share a dataset. */
    bool has_bands = sf_stream_has_bands(stream);
    if (has_bands && stream->dataset_count > 1)
        return fail_malformed(failure);
    uint32_t cursors = 0;
    uint32_t lanes = 0;
    for (uint32_t i = 0; i < stream->weights.sources; i++) {
        const source_head *head = &heads[i];
        const uint64_t *ids = take(rest, head->id_count, sizeof *ids);
        if (!ids || head->dataset != (has_bands ? 0 : i) || (has_bands && !head->id_count) ||
            check_lanes(head->lanes, failure) < 0)
            return fail_malformed(failure);
        open->sources[i] = (sf_mix_source_spec){head->dataset,  head->lanes,
                                                head->seed,     head->id_count ? ids : NULL,
                                                head->id_count, cursors};
        bool has_windows = !sf_mix_source_is_by_sample(stream, &open->sources[i]);
        if (stream->order.buckets && !has_windows)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "a subset does not go with buckets; use filters");
        if (stream->order.token_length)
            cursors += 2 * head->lanes;
        else if (sf_order_has_rounds(&stream->order))
            cursors += 1 + head->lanes;
        else if (has_windows)
            cursors += head->lanes;
        lanes += has_windows ? head->lanes : 0;
    }
    if (has_bands && sf_order_has_rounds(&stream->order)) /* for the source of the dense steps */
        cursors = 1 + stream->order.lanes;
    stream->bucket_cursor = cursors;
    if (stream->order.buckets)
        cursors += SF_BUCKET_CURSOR_FIRST_LISTED + sf_bucket_list_capacity(&open->feed.split);
    stream->resume_order = stream->order;
    stream->resume_order.lanes = (uint32_t)sf_max(cursors, 1);
    return sf_check_range("the lanes of all sources together", lanes, 0, SF_MAX_LANES, failure)
               ? SF_CAUSE_SETTING
               : sf_check_range("the cursors of all sources together", cursors, 0, SF_MAX_CURSORS,
                                failure);
}

static bool are_valid(const sf_weights *weights)
{
    const uint64_t *weight = weights->weights;
    for (uint32_t phase = 0; phase < weights->phases; phase++) {
        uint64_t start = weights->starts[phase];
        uint64_t most = 0;
        for (uint32_t number = 0; number < weights->sources; number++)
            most = sf_max(most, *weight++);
        if (most == 0 || most > SF_FULL_WEIGHT || start > SF_MAX_POSITION ||
            (phase == 0 ? start != 0 : start <= weights->starts[phase - 1]))
            return false;
    }
    return true;
}

static int decode(sf_open_request *open, sf_failure *failure)
{
    reader rest = {open->message, open->message + open->bytes};
    const open_head *head = take(&rest, 1, sizeof *head);
    if (!head)
        return fail_malformed(failure);
    int rc = check_head(head, failure);
    if (rc < 0)
        return rc;
    open->datasets = calloc(head->datasets, sizeof *open->datasets);
    open->sources = calloc(head->sources, sizeof *open->sources);
    if (!open->datasets || !open->sources)
        return sf_fail_memory(failure);

    const dataset_head *datasets = take(&rest, head->datasets, sizeof *datasets);
    const source_head *sources = take(&rest, head->sources, sizeof *sources);
    const uint64_t *starts = take(&rest, head->phases, sizeof *starts);
    const uint64_t *weights = take(&rest, (uint64_t)head->phases * head->sources, sizeof *weights);
    const sf_hint *hints = take(&rest, head->shards, sizeof *hints);
    open->feed = head->feed;
    open->stream = (sf_stream_spec){
        .order = head->order,
        .memory_bytes = head->memory_bytes,
        .cache_bytes = head->cache_bytes,
        .skips_damage = head->skips_damage,
        .hints = hints,
        .datasets = open->datasets,
        .shards = head->shards,
        .dataset_count = head->datasets,
        .sources = open->sources,
        .weights = {head->sources, head->phases, starts, weights},
    };
    if (!datasets || !sources || !starts || !weights || !hints || !are_valid(&open->stream.weights))
        return fail_malformed(failure);
    rc = decode_sources(open, sources, &rest, failure);
    return rc < 0 ? rc : decode_datasets(open, datasets, &rest, failure);
}

int sf_open_request_decode(sf_open_request *open, uint8_t *message, size_t bytes,
                           sf_failure *failure)
{
    *open = (sf_open_request){.bytes = bytes};
    open->message = message;
    int rc = decode(open, failure);
    if (rc < 0)
        sf_open_request_free(open);
    return rc;
}

/* While `message` is NULL, a writer only counts bytes. */
typedef struct {
    uint8_t *message;
    size_t bytes;
} writer;

static void put(writer *out, const void *data, size_t bytes)
{
    if (out->message && bytes > 0)
        memcpy(out->message + out->bytes, data, bytes);
    out->bytes += bytes;
}

static void put_strings(writer *out, const char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = strings[i] ? strings[i] : "";
        put(out, text, strlen(text) + 1);
    }
}

static void put_all(writer *out, const sf_feed_spec *feed, const sf_stream_spec *stream)
{
    const sf_weights *weights = &stream->weights;
    const sf_dataset_spec *datasets_end = stream->datasets + stream->dataset_count;
    const sf_mix_source_spec *sources_end = stream->sources + weights->sources;
    open_head head = {*feed,
                      stream->order,
                      stream->memory_bytes,
                      stream->cache_bytes,
                      stream->skips_damage,
                      stream->shards,
                      stream->dataset_count,
                      weights->sources,
                      weights->phases};
    put(out, &head, sizeof head);
    for (const sf_dataset_spec *dataset = stream->datasets; dataset < datasets_end; dataset++) {
        const sf_access *access = &dataset->access;
        dataset_head own = {
            dataset->expected_samples, access->stall_timeout_ms, access->retry_timeout_ms,
            access->header_count,      dataset->index_count,     access->environment_count,
            dataset->index_is_own,     dataset->shards,          dataset->with_ids,
            dataset->container,        dataset->field_count};
        put(out, &own, sizeof own);
    }
    for (const sf_mix_source_spec *source = stream->sources; source < sources_end; source++)
        put(out, &(source_head){source->seed, source->id_count, source->dataset, source->lanes},
            sizeof(source_head));
    put(out, weights->starts, weights->phases * sizeof(uint64_t));
    put(out, weights->weights, (size_t)weights->phases * weights->sources * sizeof(uint64_t));
    put(out, stream->hints, stream->shards * sizeof(sf_hint));
    for (const sf_mix_source_spec *source = stream->sources; source < sources_end; source++)
        put(out, source->ids, source->id_count * sizeof *source->ids);

    put_strings(out, &stream->cache_folder, 1);
    put_strings(out, &stream->exchange_folder, 1);
    put_strings(out, stream->locations, stream->shards);
    for (const sf_dataset_spec *dataset = stream->datasets; dataset < datasets_end; dataset++) {
        const sf_access *access = &dataset->access;
        put_strings(out, access->texts, SF_ACCESS_TEXTS);
        put_strings(out, &dataset->requirement, 1);
        put_strings(out, &dataset->row_requirement, 1);
        put_strings(out, &dataset->filters, 1);
        put_strings(out, &dataset->buckets, 1);
        put_strings(out, access->headers, access->header_count);
        put_strings(out, dataset->index, dataset->index_count);
        put_strings(out, access->environment, access->environment_count);
        put_strings(out, dataset->fields, dataset->field_count);
    }
}

int sf_open_request_encode(sf_open_request *open, const sf_feed_spec *feed,
                           const sf_stream_spec *stream, sf_failure *failure)
{
    writer measured = {0};
    put_all(&measured, feed, stream);
    if (sf_check_range("the bytes of urls, headers and ids", measured.bytes, 0,
                       SF_MAX_MESSAGE_BYTES, failure))
        return SF_CAUSE_SETTING;
    writer out = {malloc(measured.bytes), 0};
    if (!out.message)
        return sf_fail_memory(failure);
    put_all(&out, feed, stream);
    return sf_open_request_decode(open, out.message, out.bytes, failure);
}

void sf_open_request_free(sf_open_request *open)
{
    free(open->sources);
    free(open->datasets);
    free(open->strings);
    free(open->message);
    *open = (sf_open_request){0};
}

void sf_open_request_note_served(sf_open_request *open)
{
    open->feed.was_served = true;
    memcpy(open->message, &open->feed, sizeof open->feed);
}
