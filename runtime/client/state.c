#include "runtime/client/state.h"

#include "io/base/json.h"
#include "io/formats/values/bucket_rule.h"
#include "sampler/permutation.h"

#include <inttypes.h>
#include <string.h>

#define VERSION_KEY "shardfeed_state"
#define FINGERPRINTS_KEY "fingerprints"
#define ORDER_KEY "order_version"
#define LANES_KEY "lanes"
#define AUTO_LANES "auto"
#define BUCKETS_KEY "buckets"
#define TOKENS_KEY "tokens"

enum {
    STATE_VERSION = 2,
    CURSOR_NUMBERS = 4,
    FRAME_NUMBERS = 3, /* that may follow those of a cursor */
    MAX_DIGITS = 20,
    HASH_DIGITS = 8, /* of a place in a fingerprint */
};

/* The keys that version 1 lacks. A key is compared only in states of its first version or later. */
static const struct {
    const char *key;
    uint64_t first_version;
} later_keys[] = {
    {FINGERPRINTS_KEY, 2},
};

static bool version_has(uint64_t version, const char *key)
{
    for (size_t i = 0; i < SF_COUNT(later_keys); i++) {
        if (strcmp(key, later_keys[i].key) == 0)
            return version >= later_keys[i].first_version;
    }
    return true;
}

/* Many readers of JSON round numbers above 2^53, so those travel as text. */
static json_t *from_number(uint64_t value)
{
    return value >> 53 ? json_sprintf("%" PRIu64, value) : json_integer((json_int_t)value);
}

static json_t *from_hash(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
}

/* Bytes outside printable ASCII become %XX, so that any name is valid JSON. */
static json_t *from_name(const char *name)
{
    char *text = malloc(3 * strlen(name) + 1);
    if (!text)
        return NULL;
    char *end = text;
    for (const uint8_t *c = (const uint8_t *)name; *c; c++)
        end += sprintf(end, *c < ' ' || *c > '~' || *c == '%' ? "%%%02X" : "%c", *c);
    json_t *string = json_stringn(text, (size_t)(end - text));
    free(text);
    return string;
}

static uint64_t hash_names(const sf_stream_spec *stream)
{
    uint64_t key = 0;
    for (uint32_t i = 0; i < stream->shards; i++)
        key = sf_key_fold(key, sf_hash_text(sf_url_file_name(stream->locations[i]).text));
    return key;
}

static uint64_t fold_all(uint64_t key, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        key = sf_key_fold(key, values[i]);
    return key;
}

static uint64_t hash_sources(const sf_stream_spec *stream)
{
    const sf_weights *weights = &stream->weights;
    uint64_t key = 0;
    for (const sf_mix_source_spec *source = stream->sources;
         source < stream->sources + weights->sources; source++) {
        const sf_dataset_spec *dataset = &stream->datasets[source->dataset];
        const uint64_t numbers[] = {dataset->shards, sf_hash_text(dataset->requirement),
                                    source->id_count};
        key = fold_all(fold_all(key, numbers, SF_COUNT(numbers)), source->ids, source->id_count);
    }
    key = fold_all(key, weights->starts, weights->phases);
    return fold_all(key, weights->weights, (size_t)weights->phases * weights->sources);
}

static json_t *from_subsets(const sf_stream_spec *stream)
{
    uint64_t ids = 0;
    for (uint32_t i = 0; i < stream->weights.sources; i++)
        ids += stream->sources[i].id_count;
    return ids ? from_number(ids) : json_null();
}

/* The first few sources' shares, in whole percent. `sources_hash` detects any difference, and this
 * entry lets the error message show it. */
static json_t *from_first_shares(const sf_weights *weights)
{
    enum {
        SHOWN = 16
    };
    uint64_t total = 0;
    for (uint32_t i = 0; i < weights->sources; i++)
        total += weights->weights[i];
    char text[SHOWN * sizeof " 100%"] = "";
    for (uint32_t i = 0; i < weights->sources && i < SHOWN && total > 0; i++)
        sprintf(text + strlen(text), "%s%u%%", i ? " " : "",
                (unsigned)((weights->weights[i] * 100 + total / 2) / total));
    return json_string(text);
}

static json_t *from_shuffle(uint32_t mode)
{
    if (mode == SF_ORDER_SHARDS || mode == SF_ORDER_SAMPLES)
        return json_string(mode == SF_ORDER_SHARDS ? "shards" : "samples");
    return json_boolean(mode == SF_ORDER_PIECES);
}

static json_t *from_fingerprints(const sf_dataset_identity *identity)
{
    char text[SF_MAX_STATE_FINGERPRINTS * (MAX_DIGITS + SF_FINGERPRINT_PLACES * HASH_DIGITS)] = "";
    char *end = text;
    for (uint32_t i = 0; i < sf_min(identity->fingerprint_count, SF_MAX_STATE_FINGERPRINTS); i++) {
        const sf_shard_fingerprint *own = &identity->fingerprints[i];
        end += sprintf(end, "%s%" PRIu32 ":", i ? " " : "", own->shard);
        for (size_t place = 0; place < SF_FINGERPRINT_PLACES; place++)
            end += sprintf(end, "%08" PRIx32, own->fingerprint.hashes[place]);
    }
    return json_string(text);
}

/* The datasets' filters, joined by semicolons. Where that is long, a hash stands for the rest. */
static json_t *from_filters(const sf_stream_spec *stream)
{
    char text[256] = "";
    uint64_t hash = 0;
    size_t bytes = 0;
    bool has_any = false;
    for (uint32_t i = 0; i < stream->dataset_count; i++) {
        const char *filters = stream->datasets[i].filters;
        size_t used = strlen(text);
        bytes += (size_t)snprintf(text + used, sizeof text - used, "%s%s", i ? ";" : "", filters);
        hash = sf_key_fold(hash, sf_hash_text(filters));
        has_any |= *filters != 0;
    }
    if (!has_any || bytes < sizeof text)
        return json_string(has_any ? text : "");
    return json_sprintf("%016" PRIx64 " %s", hash, text);
}

static json_t *from_buckets(const sf_stream_spec *stream)
{
    uint64_t hash = 0;
    sf_bucket_rule rule = {0};
    sf_failure ignored;
    for (uint32_t i = stream->dataset_count; i-- > 0;) {
        sf_bucket_rule_parse(stream->datasets[i].buckets, &rule, &ignored);
        hash = sf_key_fold(hash, rule.hash);
    }
    return json_sprintf("%" PRIu32 " by rule %016" PRIx64, rule.count, hash);
}

static json_t *from_tokens(const sf_order_settings *order)
{
    return json_sprintf("length %" PRIu32 ", tokenizer and packing %016" PRIx64,
                        order->token_length, order->token_key);
}

/* All that must be the same wherever the state is loaded, and the version. */
static json_t *describe(const sf_stream_spec *stream, const sf_dataset_identity *identity)
{
    const sf_order_settings *order = &stream->order;
    const struct {
        const char *key;
        json_t *value;
    } entries[] = {
        {VERSION_KEY, json_integer(STATE_VERSION)},
        {ORDER_KEY, json_integer(order->version)},
        {"shards", from_number(stream->shards)},
        {"first_shard", from_name(sf_url_file_name(stream->locations[0]).text)},
        {"total_bytes", from_number(identity->total_bytes)},
        {"names_hash", from_hash(hash_names(stream))},
        {"sizes_hash", from_hash(identity->sizes_hash)},
        {"seed", from_number(order->seed)},
        {"shuffle", from_shuffle(order->mode)},
        {LANES_KEY, order->auto_lanes ? json_string(AUTO_LANES) : from_number(order->lanes)},
        {"piece_size", from_number(identity->piece_bytes)},
        {"epoch_size", order->epoch_size ? from_number(order->epoch_size) : json_null()},
        {"required_fields", from_name(stream->datasets->requirement)},
        {"subset_size", from_subsets(stream)},
        {"sources", from_number(stream->weights.sources)},
        {"first_shares", from_first_shares(&stream->weights)},
        {"sources_hash", from_hash(hash_sources(stream))},
    };
    json_t *object = json_object();
    bool whole = true;
    for (size_t i = 0; i < SF_COUNT(entries); i++)
        whole &= json_object_set_new(object, entries[i].key, entries[i].value) == 0;
    if (order->version >= 2)
        whole &= json_object_set_new(object, "lanes_in_use", from_number(identity->lanes)) == 0 &&
                 json_object_set_new(object, "filters", from_filters(stream)) == 0;
    if (order->buckets)
        whole &= json_object_set_new(object, BUCKETS_KEY, from_buckets(stream)) == 0;
    if (order->token_length)
        whole &= json_object_set_new(object, TOKENS_KEY, from_tokens(order)) == 0;
    if (whole)
        return object;
    json_decref(object);
    return NULL;
}

/* One string rather than lists, so that a state stays small however it is indented, and has the
 * same shape at every step. */
static json_t *from_cursors(const sf_resume_point *point, uint32_t lanes)
{
    char *text = malloc((size_t)lanes * (CURSOR_NUMBERS + FRAME_NUMBERS) * (MAX_DIGITS + 1) + 1);
    if (!text)
        return NULL;
    char *end = text;
    for (const sf_lane_cursor *cursor = point->cursors; cursor < point->cursors + lanes; cursor++) {
        if (cursor->before > 0)
            end += sprintf(end, "%s%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%" PRIu64,
                           end > text ? " " : "", cursor->turn, cursor->nth, cursor->offset,
                           cursor->before);
        if (cursor->before > 0 && cursor->frame.stored > 0)
            end += sprintf(end, ":%" PRIu64 ":%" PRIu64 ":%" PRIu64, cursor->frame.stored,
                           cursor->frame.decoded, cursor->frame.check);
    }
    json_t *string = json_stringn(text, (size_t)(end - text));
    free(text);
    return string;
}

/* Cursors mean other things in each order, so from order 2 on the sum covers the version too. */
static uint64_t begin_checksum(const sf_resume_point *point, const sf_order_settings *order)
{
    uint64_t key = order->version >= 2 ? sf_key_fold(0, order->version) : 0;
    return sf_key_fold(sf_key_fold(key, point->epoch), point->position);
}

/* A frame has a check of its own, but with buckets its numbers may describe a sample. */
static uint64_t add_to_checksum(uint64_t key, const sf_lane_cursor *cursor,
                                const sf_order_settings *order)
{
    const uint64_t numbers[] = {cursor->turn,       cursor->nth,          cursor->offset,
                                cursor->before,     cursor->frame.stored, cursor->frame.decoded,
                                cursor->frame.check};
    bool has_all = order->buckets && cursor->frame.stored > 0;
    return cursor->before > 0 ? fold_all(key, numbers, has_all ? SF_COUNT(numbers) : CURSOR_NUMBERS)
                              : key;
}

static uint64_t checksum(const sf_resume_point *point, const sf_order_settings *order)
{
    uint64_t key = begin_checksum(point, order);
    for (uint32_t i = 0; i < order->lanes; i++)
        key = add_to_checksum(key, &point->cursors[i], order);
    return key;
}

int sf_state_write(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                   const sf_resume_point *point, char **json, sf_failure *failure)
{
    const sf_order_settings *order = &stream->resume_order;
    json_t *state = describe(stream, identity);
    bool whole = json_object_set_new(state, FINGERPRINTS_KEY, from_fingerprints(identity)) == 0 &&
                 json_object_set_new(state, "epoch", from_number(point->epoch)) == 0 &&
                 json_object_set_new(state, "position", from_number(point->position)) == 0 &&
                 json_object_set_new(state, "cursors", from_cursors(point, order->lanes)) == 0 &&
                 json_object_set_new(state, "checksum", from_hash(checksum(point, order))) == 0;
    /* The caller will use free(), so this cannot use json_dumps(), whose allocator the program may
     * have replaced. */
    size_t bytes = whole ? json_dumpb(state, NULL, 0, 0) : 0;
    *json = bytes ? calloc(bytes + 1, 1) : NULL;
    if (*json && json_dumpb(state, *json, bytes, 0) != bytes) {
        free(*json);
        *json = NULL;
    }
    json_decref(state);
    return *json ? 0 : sf_fail_memory(failure);
}

static int fail_damaged(const char *key, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "the state is damaged: \"%s\" is missing or malformed", key);
}

static int read_number(const json_t *state, const char *key, uint64_t *value, sf_failure *failure)
{
    return sf_json_number(json_object_get(state, key), value) ? 0 : fail_damaged(key, failure);
}

/* Returns a list of states, or NULL. */
static json_t *parse(const char *json, size_t bytes, sf_failure *failure)
{
    json_error_t error;
    json_t *parsed = sf_json_parse(json, bytes, &error);
    if (!parsed && error.line < 0)
        sf_failure_set(failure, SF_CAUSE_SETTING, "the state is not JSON: %s", error.text);
    else if (!parsed)
        sf_failure_set(failure, SF_CAUSE_SETTING, "the state is not JSON: %s, in line %d",
                       error.text, error.line);
    if (!parsed || json_array_size(parsed) > 0)
        return parsed;
    json_t *list = json_pack("[o]", parsed);
    if (!list)
        sf_failure_set(failure, SF_CAUSE_SETTING, "out of memory");
    return list;
}

static int read_version(const json_t *state, uint64_t *version, sf_failure *failure)
{
    if (!sf_json_number(json_object_get(state, VERSION_KEY), version))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "this is not a shardfeed state: it has no \"" VERSION_KEY "\" version");
    if (*version < 1 || *version > STATE_VERSION)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the state has version %" PRIu64 ", and shardfeed " SF_VERSION
                       " reads versions 1 to %d; upgrade shardfeed",
                       *version, STATE_VERSION);
    return 0;
}

static bool is_same(const json_t *saved, const json_t *own)
{
    uint64_t a;
    uint64_t b;
    return json_equal(saved, own) ||
           (sf_json_number(saved, &a) && sf_json_number(own, &b) && a == b);
}

typedef struct {
    char text[120];
} shown;

static shown show(const json_t *value)
{
    shown out = {{0}};
    if (json_dumpb(value, out.text, sizeof out.text - 1, JSON_ENCODE_ANY) >= sizeof out.text)
        snprintf(out.text, sizeof out.text, "%.100s...",
                 json_is_string(value) ? json_string_value(value) : "");
    return out;
}

static int compare(const json_t *state, uint64_t version, json_t *own, sf_failure *failure)
{
    static const char *const shapes[] = {BUCKETS_KEY, TOKENS_KEY};
    for (size_t i = 0; i < SF_COUNT(shapes); i++) {
        bool is_own = json_object_get(own, shapes[i]) != NULL;
        if (is_own == !json_object_get(state, shapes[i]))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the state is from other settings: it is of a loader %s %s",
                           is_own ? "without" : "with", shapes[i]);
    }
    char differences[sizeof failure->text] = "";
    const char *key;
    json_t *value;
    json_object_foreach(own, key, value) {
        if (strcmp(key, VERSION_KEY) == 0 || !version_has(version, key))
            continue;
        const json_t *saved = json_object_get(state, key);
        size_t used = strlen(differences);
        if (!saved && !used) /* A state of another order has other keys. */
            return fail_damaged(key, failure);
        if (saved && !is_same(saved, value))
            snprintf(differences + used, sizeof differences - used,
                     "%s%s is %s in the state but %s here", used ? "; " : "", key, show(saved).text,
                     show(value).text);
    }
    if (*differences)
        return sf_fail(failure, SF_CAUSE_SETTING, "the state is from other data or settings: %s",
                       differences);
    return 0;
}

static bool scan_fingerprint(const char **at, uint64_t *shard, sf_fingerprint *fingerprint)
{
    if (!sf_parse_u64(at, shard) || **at != ':')
        return false;
    (*at)++;
    if (strspn(*at, "0123456789abcdef") != (size_t)SF_FINGERPRINT_PLACES * HASH_DIGITS)
        return false;
    for (size_t place = 0; place < SF_FINGERPRINT_PLACES; place++, *at += HASH_DIGITS) {
        char digits[HASH_DIGITS + 1] = "";
        memcpy(digits, *at, HASH_DIGITS);
        fingerprint->hashes[place] = (uint32_t)strtoul(digits, NULL, 16);
    }
    *at += **at == ' ';
    return true;
}

static bool has_other_content(const sf_dataset_identity *identity, uint64_t shard,
                              const sf_fingerprint *saved)
{
    for (uint32_t i = 0; i < sf_min(identity->fingerprint_count, SF_MAX_STATE_FINGERPRINTS); i++) {
        if (identity->fingerprints[i].shard == shard)
            return sf_fingerprint_compare(saved, &identity->fingerprints[i].fingerprint).differing;
    }
    return false;
}

static int compare_content(const json_t *state, uint64_t version, const sf_stream_spec *stream,
                           const sf_dataset_identity *identity, sf_failure *failure)
{
    const json_t *list = json_object_get(state, FINGERPRINTS_KEY);
    if (!version_has(version, FINGERPRINTS_KEY) || json_is_null(list))
        return 0;
    if (!json_is_string(list))
        return fail_damaged(FINGERPRINTS_KEY, failure);
    for (const char *at = json_string_value(list); *at;) {
        uint64_t shard;
        sf_fingerprint saved;
        if (!scan_fingerprint(&at, &shard, &saved))
            return fail_damaged(FINGERPRINTS_KEY, failure);
        if (has_other_content(identity, shard, &saved))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the state is from other data: %s has the same name and size, but other "
                           "content. Start over on the new data; or, if the same samples lie in "
                           "the same places, as after a repair, set the state's \"" FINGERPRINTS_KEY
                           "\" to null (None in Python)",
                           sf_shard_label(stream, (uint32_t)shard).text);
    }
    return 0;
}

/* A larger global batch may have listed more waiting samples than the point has room for. The
 * server notices that some are missing, and finds all of them again. */
static bool scan_cursors(const char *at, sf_resume_point *point, const sf_order_settings *order,
                         uint64_t *sum)
{
    while (*at) {
        uint64_t numbers[CURSOR_NUMBERS + FRAME_NUMBERS] = {0};
        for (size_t i = 0; i < SF_COUNT(numbers) && (i != CURSOR_NUMBERS || *at == ':'); i++) {
            if (i > 0 && *at++ != ':')
                return false;
            if (!sf_parse_u64(&at, &numbers[i]))
                return false;
        }
        const sf_lane_cursor cursor = {
            numbers[0], numbers[1], numbers[2], numbers[3], {numbers[4], numbers[5], numbers[6]}};
        if (cursor.turn < order->lanes)
            point->cursors[cursor.turn] = cursor;
        else if (!order->buckets)
            return false;
        *sum = add_to_checksum(*sum, &cursor, order);
        at += *at == ' ';
    }
    return true;
}

static int read_point(const json_t *state, const sf_order_settings *order, sf_resume_point *point,
                      sf_failure *failure)
{
    memset(point, 0, sf_resume_point_bytes(order));
    if (read_number(state, "epoch", &point->epoch, failure) < 0 ||
        read_number(state, "position", &point->position, failure) < 0 ||
        sf_resume_point_check(order, point->epoch, point->position, failure) < 0)
        return SF_CAUSE_SETTING;
    const json_t *cursors = json_object_get(state, "cursors");
    if (!cursors)
        return 0;
    uint64_t found = begin_checksum(point, order);
    if (!json_is_string(cursors) || !scan_cursors(json_string_value(cursors), point, order, &found))
        return fail_damaged("cursors", failure);

    /* Wrong cursors would silently give another order. */
    json_t *sum = from_hash(found);
    bool valid = json_equal(json_object_get(state, "checksum"), sum);
    json_decref(sum);
    if (!valid)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the state is damaged: its checksum does not fit its epoch, position and "
                       "cursors; without \"cursors\" it would load, and read up to its position");
    return 0;
}

static bool has_cursors(const sf_resume_point *point, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (point->cursors[i].before > 0)
            return true;
    }
    return false;
}

static int merge(sf_resume_point *point, const sf_resume_point *other,
                 const sf_order_settings *order, sf_failure *failure)
{
    if (point->epoch != other->epoch || point->position != other->position)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the states are from different steps: one is at position %" PRIu64
                       " of epoch %" PRIu64 ", and another at position %" PRIu64
                       " of epoch %" PRIu64,
                       point->position, point->epoch, other->position, other->epoch);
    /* In order 2 one rank's cursors are complete, and are valid only together. Of tokens,
     * each rank knows only its own lanes. */
    bool are_complete = order->buckets || (sf_order_has_rounds(order) && !order->token_length);
    if (are_complete && has_cursors(point, order->lanes))
        return 0;
    for (uint32_t i = 0; i < order->lanes; i++) {
        if (other->cursors[i].before > point->cursors[i].before)
            point->cursors[i] = other->cursors[i];
    }
    return 0;
}

int sf_state_read(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                  const char *json, size_t bytes, sf_resume_point *point, sf_failure *failure)
{
    json_t *states = parse(json, bytes, failure);
    if (!states)
        return SF_CAUSE_SETTING;
    json_t *own = describe(stream, identity);
    sf_resume_point *other = malloc(sf_resume_point_bytes(&stream->resume_order));
    int rc = own && other ? 0 : sf_fail_memory(failure);
    for (size_t i = 0; rc == 0 && i < json_array_size(states); i++) {
        const json_t *state = json_array_get(states, i);
        uint64_t version;
        if (read_version(state, &version, failure) < 0 ||
            compare(state, version, own, failure) < 0 ||
            compare_content(state, version, stream, identity, failure) < 0 ||
            read_point(state, &stream->resume_order, i ? other : point, failure) < 0 ||
            (i > 0 && merge(point, other, &stream->resume_order, failure) < 0))
            rc = SF_CAUSE_SETTING;
        else if (point->position == 0)
            sf_resume_point_mark_epoch_start(point, &stream->resume_order);
    }
    free(other);
    json_decref(own);
    json_decref(states);
    return rc;
}

static int read_order(const json_t *state, uint32_t *version, uint32_t *lanes, sf_failure *failure)
{
    uint64_t number;
    if (read_version(state, &number, failure) < 0 ||
        read_number(state, ORDER_KEY, &number, failure) < 0)
        return SF_CAUSE_SETTING;
    if (number < 1 || number > SF_LATEST_ORDER)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the state is in order %" PRIu64 ", and shardfeed " SF_VERSION
                       " has orders 1 to %d; upgrade shardfeed",
                       number, SF_LATEST_ORDER);
    *version = (uint32_t)number;
    *lanes = 0;
    const json_t *saved = json_object_get(state, LANES_KEY);
    if (*version >= 2 && json_is_string(saved) && strcmp(json_string_value(saved), AUTO_LANES) == 0)
        return 0;
    if (!sf_json_number(saved, &number) || number == 0 || number > SF_MAX_LANES ||
        (number & (number - 1)))
        return fail_damaged(LANES_KEY, failure);
    *lanes = (uint32_t)number;
    return 0;
}

int sf_state_order(const char *json, size_t bytes, uint32_t *version, uint32_t *lanes,
                   sf_failure *failure)
{
    json_t *states = parse(json, bytes, failure);
    int rc =
        states ? read_order(json_array_get(states, 0), version, lanes, failure) : SF_CAUSE_SETTING;
    json_decref(states);
    return rc;
}

int sf_state_epoch(const char *json, size_t bytes, uint64_t *epoch, sf_failure *failure)
{
    json_t *states = parse(json, bytes, failure);
    const json_t *first = json_array_get(states, 0);
    uint64_t version;
    int rc = states ? read_version(first, &version, failure) : SF_CAUSE_SETTING;
    if (rc == 0)
        rc = read_number(first, "epoch", epoch, failure);
    json_decref(states);
    return rc;
}
