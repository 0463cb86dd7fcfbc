#include "runtime/state.h"

#include "sampler/permutation.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#define VERSION_KEY "shardfeed_state"

enum {
    STATE_VERSION = 1,
    ORDER_VERSION = 1,
    CURSOR_NUMBERS = 4,
    MOST_DIGITS = 20,
};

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
    for (uint32_t i = 0; i < stream->shards; i++) {
        sf_url_label name = sf_url_file_name(stream->locations[i]);
        uint64_t hash = SF_HASH_START;
        for (const char *c = name.text; *c; c++)
            hash = sf_hash_byte(hash, (uint8_t)*c);
        key = sf_key_fold(key, hash);
    }
    return key;
}

static json_t *from_shuffle(uint32_t mode)
{
    return mode == SF_ORDER_SHARDS ? json_string("shards") : json_boolean(mode == SF_ORDER_PIECES);
}

/* All that must be the same wherever the state is loaded. */
static json_t *describe(const sf_stream_spec *stream, const sf_findings *findings)
{
    const sf_order_settings *order = &stream->order;
    const struct {
        const char *key;
        json_t *value;
    } entries[] = {
        {VERSION_KEY, json_integer(STATE_VERSION)},
        {"order_version", json_integer(ORDER_VERSION)},
        {"shards", from_number(stream->shards)},
        {"first_shard", from_name(sf_url_file_name(stream->locations[0]).text)},
        {"total_bytes", from_number(findings->total_bytes)},
        {"names_hash", from_hash(hash_names(stream))},
        {"sizes_hash", from_hash(findings->sizes_hash)},
        {"seed", from_number(order->seed)},
        {"shuffle", from_shuffle(order->mode)},
        {"lanes", from_number(order->lanes)},
        {"piece_size", from_number(findings->piece_bytes)},
        {"epoch_size", order->epoch_size ? from_number(order->epoch_size) : json_null()},
        {"required_fields", from_name(stream->requirement)},
    };
    json_t *object = json_object();
    bool whole = true;
    for (size_t i = 0; i < SF_COUNT(entries); i++)
        whole &= json_object_set_new(object, entries[i].key, entries[i].value) == 0;
    if (whole)
        return object;
    json_decref(object);
    return NULL;
}

/* One string rather than lists, so that a state stays small however it is indented, and has the
 * same shape at every step. */
static json_t *from_marks(const sf_place *place, uint32_t lanes)
{
    char *text = malloc((size_t)lanes * CURSOR_NUMBERS * (MOST_DIGITS + 1) + 1);
    if (!text)
        return NULL;
    char *end = text;
    for (const sf_mark *mark = place->marks; mark < place->marks + lanes; mark++) {
        if (mark->samples > 0)
            end +=
                sprintf(end, "%s%" PRIu64 ":%" PRIu64 ":%" PRIu64 ":%" PRIu64,
                        end > text ? " " : "", mark->turn, mark->nth, mark->offset, mark->samples);
    }
    json_t *string = json_stringn(text, (size_t)(end - text));
    free(text);
    return string;
}

static uint64_t checksum(const sf_place *place, uint32_t lanes)
{
    uint64_t key = sf_key_fold(sf_key_fold(0, place->epoch), place->position);
    for (const sf_mark *mark = place->marks; mark < place->marks + lanes; mark++) {
        const uint64_t numbers[] = {mark->turn, mark->nth, mark->offset, mark->samples};
        for (size_t i = 0; mark->samples > 0 && i < CURSOR_NUMBERS; i++)
            key = sf_key_fold(key, numbers[i]);
    }
    return key;
}

int sf_state_write(const sf_stream_spec *stream, const sf_findings *findings, const sf_place *place,
                   char **json, sf_failure *failure)
{
    uint32_t lanes = stream->order.lanes;
    json_t *state = describe(stream, findings);
    bool whole = json_object_set_new(state, "epoch", from_number(place->epoch)) == 0 &&
                 json_object_set_new(state, "position", from_number(place->position)) == 0 &&
                 json_object_set_new(state, "cursors", from_marks(place, lanes)) == 0 &&
                 json_object_set_new(state, "checksum", from_hash(checksum(place, lanes))) == 0;
    /* Not json_dumps(), whose allocator the program may have replaced. */
    size_t bytes = whole ? json_dumpb(state, NULL, 0, 0) : 0;
    *json = bytes ? calloc(bytes + 1, 1) : NULL;
    if (*json && json_dumpb(state, *json, bytes, 0) != bytes) {
        free(*json);
        *json = NULL;
    }
    json_decref(state);
    return *json ? 0 : sf_fail_memory(failure);
}

/* Moves *at past the number. */
static bool scan_number(const char **at, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(*at, &end, 10);
    bool valid = isdigit((uint8_t)**at) && errno == 0;
    *at = end;
    return valid;
}

/* A state that went through another language may have come back with 3.0 for 3. */
static bool to_number(const json_t *json, uint64_t *value)
{
    const char *text = json_string_value(json);
    if (text)
        return scan_number(&text, value) && !*text;
    double number = json_number_value(json);
    if (!json_is_number(json) || number < 0 || number >= 0x1p53)
        return false;
    *value = (uint64_t)number;
    return (double)*value == number;
}

static int fail_damaged(const char *key, sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "the state is damaged: \"%s\" is missing or malformed", key);
}

static int read_number(const json_t *state, const char *key, uint64_t *value, sf_failure *failure)
{
    return to_number(json_object_get(state, key), value) ? 0 : fail_damaged(key, failure);
}

/* Returns NULL on failure. */
static json_t *parse(const char *json, size_t bytes, sf_failure *failure)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skip = bytes >= 3 && memcmp(json, byte_order_mark, 3) == 0 ? 3 : 0;
    json_error_t error;
    json_t *state = json_loadb(json + skip, bytes - skip, JSON_REJECT_DUPLICATES, &error);
    uint64_t version;
    if (!state)
        sf_failure_set(failure, SF_CAUSE_SETTING, "the state is not JSON in UTF-8: %s, in line %d",
                       error.text, error.line);
    else if (!to_number(json_object_get(state, VERSION_KEY), &version))
        sf_failure_set(failure, SF_CAUSE_SETTING,
                       "this is not a shardfeed state: it has no \"" VERSION_KEY "\" version");
    else if (version != STATE_VERSION)
        sf_failure_set(failure, SF_CAUSE_SETTING,
                       "the state has version %" PRIu64 ", and shardfeed " SF_VERSION
                       " reads version %d; upgrade shardfeed",
                       version, STATE_VERSION);
    else
        return state;
    json_decref(state);
    return NULL;
}

static bool is_same(const json_t *saved, const json_t *own)
{
    uint64_t a;
    uint64_t b;
    return json_equal(saved, own) || (to_number(saved, &a) && to_number(own, &b) && a == b);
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

static int compare(const json_t *state, json_t *own, sf_failure *failure)
{
    char differences[sizeof failure->text] = "";
    const char *key;
    json_t *value;
    json_object_foreach(own, key, value) {
        const json_t *saved = json_object_get(state, key);
        if (!saved)
            return fail_damaged(key, failure);
        size_t used = strlen(differences);
        if (!is_same(saved, value))
            snprintf(differences + used, sizeof differences - used,
                     "%s%s is %s in the state but %s here", used ? "; " : "", key, show(saved).text,
                     show(value).text);
    }
    if (*differences)
        return sf_fail(failure, SF_CAUSE_SETTING, "the state is from other data or settings: %s",
                       differences);
    return 0;
}

static bool scan_marks(const char *at, sf_place *place, uint32_t lanes)
{
    while (*at) {
        uint64_t numbers[CURSOR_NUMBERS];
        for (size_t i = 0; i < CURSOR_NUMBERS; i++) {
            if ((i > 0 && *at++ != ':') || !scan_number(&at, &numbers[i]))
                return false;
        }
        if (numbers[0] >= lanes)
            return false;
        place->marks[numbers[0]] = (sf_mark){numbers[0], numbers[1], numbers[2], numbers[3]};
        at += *at == ' ';
    }
    return true;
}

static int read_place(const json_t *state, const sf_order_settings *order, sf_place *place,
                      sf_failure *failure)
{
    memset(place, 0, sf_place_bytes(order));
    if (read_number(state, "epoch", &place->epoch, failure) < 0 ||
        read_number(state, "position", &place->position, failure) < 0 ||
        sf_place_check(order, place->epoch, place->position, failure) < 0)
        return SF_CAUSE_SETTING;
    const json_t *cursors = json_object_get(state, "cursors");
    if (!cursors)
        return 0;
    if (!json_is_string(cursors) || !scan_marks(json_string_value(cursors), place, order->lanes))
        return fail_damaged("cursors", failure);

    /* Wrong cursors would silently give another order. */
    json_t *sum = from_hash(checksum(place, order->lanes));
    bool sound = json_equal(json_object_get(state, "checksum"), sum);
    json_decref(sum);
    if (!sound)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the state is damaged: its checksum does not fit its epoch, position and "
                       "cursors; without \"cursors\" it would load, and read up to its position");
    if (place->position == 0)
        sf_place_anchor(place, order);
    return 0;
}

int sf_state_read(const sf_stream_spec *stream, const sf_findings *findings, const char *json,
                  size_t bytes, sf_place *place, sf_failure *failure)
{
    json_t *state = parse(json, bytes, failure);
    if (!state)
        return SF_CAUSE_SETTING;
    json_t *own = describe(stream, findings);
    int rc = own ? compare(state, own, failure) : sf_fail_memory(failure);
    if (rc == 0)
        rc = read_place(state, &stream->order, place, failure);
    json_decref(own);
    json_decref(state);
    return rc;
}

int sf_state_epoch(const char *json, size_t bytes, uint64_t *epoch, sf_failure *failure)
{
    json_t *state = parse(json, bytes, failure);
    int rc = state ? read_number(state, "epoch", epoch, failure) : SF_CAUSE_SETTING;
    json_decref(state);
    return rc;
}
