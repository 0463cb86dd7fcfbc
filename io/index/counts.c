#include "io/index/counts.h"

#include "io/base/json.h"
#include "io/locations/url.h"

#include <inttypes.h>
#include <string.h>

/* `counts` maps a file name to a list of {path, samples, bytes}, since folders may repeat names. */
static int add(json_t *counts, const char *path, const json_t *samples, const json_t *bytes,
               sf_failure *failure)
{
    uint64_t count;
    uint64_t size;
    if (!path || !sf_json_number(samples, &count) || count >> 40)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the count of '%.200s' is missing, or no whole number",
                       path ? path : "a shard");
    if (!sf_json_number(bytes, &size))
        size = 0;
    sf_url_label name = sf_url_file_name(path);
    if (!json_object_get(counts, name.text))
        json_object_set_new_nocheck(counts, name.text, json_array());
    json_t *entry =
        json_pack("[oII]", json_string_nocheck(path), (json_int_t)count, (json_int_t)size);
    return json_array_append_new(json_object_get(counts, name.text), entry) == 0
               ? 0
               : sf_fail_memory(failure);
}

/* open_clip's sizes.json, and Energon's shard_counts. */
static int add_by_name(json_t *counts, json_t *object, sf_failure *failure)
{
    const char *path;
    json_t *samples;
    json_object_foreach(object, path, samples) {
        if (add(counts, path, samples, NULL, failure) < 0)
            return failure->cause;
    }
    return 0;
}

static int add_wids(json_t *counts, const json_t *list, sf_failure *failure)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        const json_t *shard = json_array_get(list, i);
        rc = add(counts, json_string_value(json_object_get(shard, "url")),
                 json_object_get(shard, "nsamples"), json_object_get(shard, "filesize"), failure);
    }
    return rc;
}

/* timm's _info.json. */
static int add_splits(json_t *counts, json_t *splits, sf_failure *failure)
{
    const char *name;
    json_t *split;
    int rc = 0;
    json_object_foreach(splits, name, split) {
        const json_t *files = json_object_get(split, "filenames");
        const json_t *lengths = json_object_get(split, "shard_lengths");
        for (size_t i = 0; rc == 0 && i < json_array_size(files); i++)
            rc = add(counts, json_string_value(json_array_get(files, i)),
                     json_array_get(lengths, i), NULL, failure);
    }
    return rc;
}

/* img2dataset's 00012_stats.json is about 00012.tar. Its "count" includes failed downloads. */
static int add_stats(json_t *counts, const char *location, const json_t *successes,
                     sf_failure *failure)
{
    sf_url_label name = sf_url_redact(location);
    char *slash = strrchr(name.text, '/');
    char *ending = slash ? strstr(slash, "_stats.json") : NULL;
    if (!ending)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "img2dataset's file must be named after its shard, as in 00012_stats.json");
    memcpy(ending, ".tar", sizeof ".tar");
    return add(counts, name.text, successes, NULL, failure);
}

int sf_counts_add(sf_counts **counts, const char *location, const uint8_t *text, size_t bytes,
                  sf_failure *failure)
{
    json_error_t error;
    json_t *file = sf_json_parse((const char *)text, bytes, &error);
    if (!*counts)
        *counts = json_object();
    json_t *part;
    int rc;
    if (!json_is_object(file))
        rc = sf_fail(failure, SF_CAUSE_DATA,
                     "neither an index from shardfeed index nor a JSON object with counts%s%s",
                     file ? "" : ": ", file ? "" : error.text);
    else if (json_is_array(part = json_object_get(file, "shardlist")))
        rc = add_wids(*counts, part, failure);
    else if (json_is_object(part = json_object_get(file, "splits")))
        rc = add_splits(*counts, part, failure);
    else if (json_is_object(part = json_object_get(file, "shard_counts")))
        rc = add_by_name(*counts, part, failure);
    else if ((part = json_object_get(file, "successes")))
        rc = add_stats(*counts, location, part, failure);
    else
        rc = add_by_name(*counts, file, failure);
    json_decref(file);
    return rc;
}

static size_t common_ending(const char *a, const char *b)
{
    size_t a_bytes = strlen(a);
    size_t b_bytes = strlen(b);
    size_t common = 0;
    while (common < a_bytes && common < b_bytes &&
           a[a_bytes - 1 - common] == b[b_bytes - 1 - common])
        common++;
    return common;
}

static const json_t *closest(const json_t *entries, const char *location)
{
    sf_url_label plain = sf_url_redact(location);
    const json_t *best = NULL;
    size_t best_common = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        size_t common = common_ending(plain.text, json_string_value(json_array_get(entry, 0)));
        if (!best || common > best_common) {
            best = entry;
            best_common = common;
        }
    }
    return best;
}

int sf_counts_sum(const sf_counts *counts, const sf_shard *shards, uint32_t count,
                  uint64_t *samples, sf_failure *failure)
{
    *samples = 0;
    for (const sf_shard *shard = shards; shard < shards + count; shard++) {
        sf_url_label name = sf_url_file_name(shard->location);
        const json_t *entry = closest(json_object_get(counts, name.text), shard->location);
        if (!entry)
            return sf_fail(failure, SF_CAUSE_DATA,
                           "the index is of other shards: it has no count for %s", name.text);
        uint64_t bytes = (uint64_t)json_integer_value(json_array_get(entry, 2));
        if (bytes && bytes != shard->bytes)
            return sf_fail(failure, SF_CAUSE_DATA,
                           "the index is stale: %s had %" PRIu64 " bytes, and now has %" PRIu64,
                           name.text, bytes, shard->bytes);
        *samples += (uint64_t)json_integer_value(json_array_get(entry, 1));
    }
    return 0;
}

void sf_counts_free(sf_counts *counts)
{
    json_decref(counts);
}
