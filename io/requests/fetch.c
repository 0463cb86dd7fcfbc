#include "io/requests/fetch.h"

#include "io/base/vector.h"

#include <inttypes.h>
#include <strings.h>

static int keep_body(sf_request *request, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    sf_fetch *fetch = request->owner;
    size_t kept = sf_min(bytes, fetch->max_bytes - request->received);
    if (!sf_vector_reserve(&fetch->data, &fetch->capacity, request->received + kept + 1, 1))
        return sf_fail_memory(failure);
    memcpy(fetch->data + request->received, data, kept);
    if (kept == bytes)
        return 0;
    /* A failure is the only way to end the transfer here. */
    fetch->is_cut = fetch->takes_start;
    return sf_fail(failure, SF_CAUSE_SOURCE, "larger than the limit of %" PRIu64 " MiB",
                   fetch->max_bytes / SF_MIB);
}

static void keep_header(sf_request *request, const char *line, size_t bytes)
{
    sf_fetch *fetch = request->owner;
    size_t name_bytes = strlen(fetch->header_name);
    bool is_named = bytes > name_bytes && line[name_bytes] == ':' &&
                    strncasecmp(line, fetch->header_name, name_bytes) == 0;
    bool is_status = bytes > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0;
    /* With head_only, the latest value counts, even if a redirect carried it. Otherwise the values
     * in the last reply are joined. */
    if (request->sink ? is_status : is_named) {
        free(fetch->header_value);
        fetch->header_value = NULL;
    }
    char *earlier = fetch->header_value;
    if (is_named) {
        fetch->header_value = sf_printed("%s%s%.*s", earlier ? earlier : "", earlier ? "," : "",
                                         (int)(bytes - name_bytes - 1), line + name_bytes + 1);
        free(earlier);
    }
}

static int check_body(sf_request *request, sf_failure *failure)
{
    sf_fetch *fetch = request->owner;
    fetch->bytes = request->received;
    return fetch->check(fetch, failure);
}

static void on_done(sf_request *request, const sf_failure *failure)
{
    sf_fetch *fetch = request->owner;
    fetch->bytes = fetch->is_cut ? fetch->max_bytes : request->received;
    fetch->data[fetch->bytes] = 0;
    fetch->done(fetch, fetch->is_cut ? NULL : failure);
}

bool sf_fetch_start(sf_fetch *fetch, char *location, char *query, bool head_only)
{
    sf_fetch_clear(fetch);
    fetch->location = location;
    fetch->query = query;
    if (!location || !sf_vector_reserve(&fetch->data, &fetch->capacity, 2, 1))
        return false;
    fetch->shard = (sf_shard){.tenant = fetch->tenant, .location = location};
    fetch->request = (sf_request){
        .shard = &fetch->shard,
        .bytes = 1,
        .buffer = (uint8_t *)fetch->data,
        .deadline_ms = sf_now_ms(),
        .owner = fetch,
        .done = on_done,
        .kind = head_only ? SF_REQUEST_PROBE : SF_REQUEST_QUERY,
        .sink = head_only ? NULL : keep_body,
        .header = fetch->header_name ? keep_header : NULL,
        .check = fetch->check && !head_only ? check_body : NULL,
        .query = query,
    };
    sf_request_submit(&fetch->request);
    return true;
}

void sf_fetch_clear(sf_fetch *fetch)
{
    sf_request_cancel(&fetch->request);
    sf_shard_forget_origin(&fetch->shard);
    char **blocks[] = {&fetch->data, &fetch->header_value, &fetch->location, &fetch->query};
    for (size_t i = 0; i < SF_COUNT(blocks); i++) {
        free(*blocks[i]);
        *blocks[i] = NULL;
    }
    fetch->bytes = fetch->capacity = 0;
    fetch->is_cut = false;
}
