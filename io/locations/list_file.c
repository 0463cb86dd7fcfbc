#include "io/locations/list_file.h"

#include "io/base/json.h"
#include "io/base/text.h"
#include "io/formats/containers.h"
#include "io/locations/hub.h"
#include "io/locations/location.h"
#include "io/locations/pattern.h"
#include "io/locations/url.h"

#include <stdio.h>
#include <strings.h>

/* How much of a location comes before its path's first slash. */
static size_t root_bytes(const char *location)
{
    sf_url url;
    if (sf_url_split(location, &url))
        return (size_t)(url.path - location);
    return sf_url_is_file(location) ? 0 : (size_t)(sf_url_key(location) - location) - 1;
}

/* "." and ".." are resolved here for a remote list, since buckets would take them literally. In a
 * local path they are left to the file system. */
static char *join(const char *base, const char *name)
{
    size_t root = root_bytes(base);
    size_t bytes = sf_url_scheme(base) == SF_SCHEME_HTTP ? strcspn(base, "?") : strlen(base);
    for (bool up = true; root > 0 || up; name += up ? 3 : 2) {
        const char *slash = up ? memrchr(base + root, '/', bytes - root) : NULL;
        bytes = slash ? (size_t)(slash - base) : bytes;
        up = root > 0 && sf_starts_with(name, "../");
        if (!up && !sf_starts_with(name, "./"))
            break;
    }
    return *name == '/' ? sf_printed("%.*s%s", (int)root, base, name)
                        : sf_printed("%.*s/%s", (int)bytes, base, name);
}

/* In a list on the Hub, a name is a plain file name or a glob, and needs encoding. In any other
 * list it is already part of a URL. */
static char *join_name(const char *base, const char *name)
{
    sf_hub_file file;
    char *endpoint = sf_hub_endpoint();
    char *encoded = !endpoint                             ? NULL
                    : sf_hub_split(base, endpoint, &file) ? sf_url_encode(name, "/*")
                                                          : strdup(name);
    char *whole = encoded ? join(base, encoded) : NULL;
    free(encoded);
    free(endpoint);
    return whole;
}

typedef struct {
    const char *location; /* of the list */
    const char *base;     /* what names are relative to */
    sf_shard_list *list;
    sf_failure *failure;
} reading;

static int locate(const reading *r, const char *name, char **location)
{
    if (sf_starts_in_any_case(name, "pipe:"))
        return sf_fail(r->failure, SF_CAUSE_SETTING,
                       "a list may not name a pipe:, since that runs a command; pass such URLs "
                       "to shardfeed directly");
    bool is_whole =
        sf_url_has_scheme(name) || (sf_starts_with(name, "~/") && sf_url_is_file(r->base));
    char *whole = is_whole ? strdup(name) : join_name(r->base, name);
    int rc = whole ? sf_url_normalize(whole, location, r->failure) : sf_fail_memory(r->failure);
    free(whole);
    if (rc < 0 || sf_url_is_file(r->location) || !sf_url_is_file(*location))
        return rc;
    free(*location);
    return sf_fail(r->failure, SF_CAUSE_SETTING, "a remote list may not name local files");
}

static int add(const reading *r, const char *name)
{
    char *location;
    int rc = locate(r, name, &location);
    if (rc < 0)
        return rc;
    /* A .json file in a list is a shard. If it is a wids file instead, reading it says so. */
    sf_url_label file = sf_url_file_name(location);
    if (sf_name_is_list(file.text) && sf_container_of_name(file.text) == SF_CONTAINER_UNKNOWN) {
        free(location);
        return sf_fail(r->failure, SF_CAUSE_SETTING,
                       "a list may not name another list; pass them all in urls");
    }
    bool is_foreign = !sf_url_is_file(r->location) && !sf_url_same_host(r->location, location);
    return sf_shard_list_add(r->list, location, (sf_hint){.is_foreign = is_foreign}, r->failure);
}

static int add_line(const reading *r, char *line)
{
    for (char *hash = line; (hash = strchr(hash, '#')); hash++) {
        bool follows_space = hash > line && strchr(" \t", hash[-1]);
        if (hash == line || (follows_space && (!hash[1] || strchr(" \t", hash[1])))) {
            *hash = 0;
            break;
        }
    }
    line = sf_text_trim(line);
    sf_strings names = {0};
    int rc = *line ? sf_pattern_expand_braces(line, &names, r->failure) : 0;
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = add(r, names.items[i]);
    sf_strings_free(&names);
    return rc;
}

static int parse_lines(const reading *r, char *text)
{
    size_t number = 1;
    for (char *line; (line = sf_text_next_line(&text)); number++) {
        int rc = add_line(r, sf_text_trim(line));
        if (rc < 0) {
            sf_failure_prefix(r->failure, "line %zu", number);
            return rc;
        }
    }
    return 0;
}

static int add_shardlist(const reading *r, const json_t *shards, bool *has_counts)
{
    *has_counts = true;
    for (size_t i = 0; i < json_array_size(shards); i++) {
        const json_t *shard = json_array_get(shards, i);
        const char *url = json_string_value(json_object_get(shard, "url"));
        *has_counts &= json_object_get(shard, "nsamples") != NULL;
        int rc = url && *url ? add(r, url) : sf_fail(r->failure, SF_CAUSE_DATA, "it has no url");
        if (rc < 0) {
            sf_failure_prefix(r->failure, "entry %zu of the shardlist", i + 1);
            return rc;
        }
    }
    return 0;
}

static int add_wids(reading r, const json_t *file, bool *has_counts)
{
    const json_t *shards = json_object_get(file, "shardlist");
    const json_t *version = json_object_get(file, "wids_version");
    const char *base = json_string_value(json_object_get(file, "base"));
    uint64_t number;
    if (json_array_size(json_object_get(file, "datasets")) > 0)
        return sf_fail(r.failure, SF_CAUSE_DATA,
                       "it refers to further wids files under \"datasets\"; pass those in urls");
    if (!json_is_array(shards))
        return sf_fail(
            r.failure, SF_CAUSE_DATA,
            "one JSON document, but no wids file: it has no \"shardlist\"; a file with counts goes "
            "to index, and data needs one object a line and format=\"jsonl\"");
    if (version && (!sf_json_number(version, &number) || number != 1))
        return sf_fail(r.failure, SF_CAUSE_DATA, "only wids_version 1 is known");
    char *own_base = NULL;
    int rc = base && *base ? locate(&r, base, &own_base) : 0;
    if (rc < 0)
        return rc;
    r.base = own_base ? own_base : r.base;
    rc = add_shardlist(&r, shards, has_counts);
    free(own_base);
    return rc;
}

static int parse_wids(const reading *r, const char *text, size_t bytes, bool *has_counts)
{
    json_error_t error;
    json_t *file = sf_json_parse(text, bytes, &error);
    /* Jansson's message would quote the file, which may hold signed URLs. */
    int rc = file ? add_wids(*r, file, has_counts)
                  : sf_fail(r->failure, SF_CAUSE_DATA, "malformed JSON in line %d, column %d",
                            error.line, error.column);
    json_decref(file);
    return rc;
}

static bool has_second_row(const char *head, size_t bytes)
{
    const char *end = head + bytes;
    const char *first = memchr(head, '{', bytes);
    const char *feed = first ? memchr(first, '\n', (size_t)(end - first)) : NULL;
    return feed && memchr(feed, '{', (size_t)(end - feed));
}

bool sf_list_file_is_data(const char *head, size_t bytes, bool expects_data)
{
    sf_file_type type = sf_file_type_of((const uint8_t *)head, bytes);
    if (type.container == SF_CONTAINER_WIDS)
        return false;
    if (type.container == SF_CONTAINER_JSONL && has_second_row(head, bytes))
        return true;
    return expects_data || bytes >= SF_LIST_HEAD_BYTES || type.compression ||
           type.container == SF_CONTAINER_JSON_ARRAY;
}

int sf_list_file_parse(const char *location, const char *data, size_t bytes, sf_shard_list *list,
                       bool *has_counts, sf_failure *failure)
{
    const reading r = {location, location, list, failure};
    size_t before = list->locations.count;
    char *text = NULL;
    int rc = sf_text_decode(data, bytes, &text, failure);
    if (text) {
        data = text;
        bytes = strlen(text);
    }
    sf_container container =
        sf_file_type_of((const uint8_t *)data, sf_min(bytes, SF_SNIFF_BYTES)).container;
    *has_counts = false;
    if (container == SF_CONTAINER_PAGE || container == SF_CONTAINER_LFS_POINTER)
        rc = sf_fail(failure, SF_CAUSE_DATA, "it is named like a list of shards, but is %s",
                     container == SF_CONTAINER_PAGE ? "an HTML or XML page"
                                                    : "a Git LFS pointer; run git lfs pull");
    else if (rc == 0 && strcasestr(sf_url_file_name(location).text, ".json"))
        rc = parse_wids(&r, text, bytes, has_counts);
    else if (rc == 0)
        rc = parse_lines(&r, text);
    free(text);
    if (rc == 0 && list->locations.count == before)
        rc = sf_fail(failure, SF_CAUSE_DATA, "the list names no shard");
    if (rc < 0)
        sf_failure_prefix(failure, "%s", sf_url_redact(location).text);
    return rc;
}
