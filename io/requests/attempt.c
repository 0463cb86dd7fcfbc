#include "io/requests/attempt.h"

#include <inttypes.h>

/* A file speaks for itself, and so does a range with a new ETag. Other replies may be a proxy's,
 * and another date may be a replica's. */
static sf_outcome verdict_of_change(const sf_attempt *attempt, sf_version_change change)
{
    int status = attempt->reply.status;
    return status == 0 || (status == 206 && change == SF_VERSION_NEW_TAG) ? SF_OUTCOME_FATAL
                                                                          : SF_OUTCOME_ODD;
}

static const char *describe_change(const sf_shard *shard, sf_version_change change)
{
    if (change == SF_VERSION_NEW_INODE)
        return "another file has taken its place";
    if (change != SF_VERSION_NEW_TAG)
        return "its Last-Modified is new";
    return sf_url_is_file(shard->location) ? "its modification time is new" : "its ETag is new";
}

bool sf_attempt_pin(sf_attempt *attempt, uint64_t bytes, const sf_validator *validator)
{
    sf_request *request = attempt->request;
    sf_shard *shard = request->shard;
    if (request->kind == SF_REQUEST_QUERY) {
        request->bytes = bytes;
        return true;
    }
    bool has_new_size = bytes != SF_UNKNOWN && bytes != shard->bytes;
    /* A reply of another size may be an error page, so it must not add to the pin. */
    sf_pin pin = shard->pin;
    sf_version_change change =
        shard->pinned && !shard->is_fixed
            ? sf_pin_check(has_new_size ? &pin : &shard->pin, &shard->tenant->date_habits,
                           validator, attempt->started_ms, sf_now_ms())
            : SF_VERSION_SAME;
    if (!shard->pinned) {
        shard->pinned = bytes != SF_UNKNOWN;
        shard->bytes = shard->pinned ? bytes : 0;
        shard->version = sf_validator_version(validator);
        shard->pin = (sf_pin){.validator = *validator};
    } else if (has_new_size) {
        sf_attempt_fail(attempt, verdict_of_change(attempt, change),
                        "changed during the run: it had %" PRIu64 " bytes, and now has %" PRIu64
                        "; " SF_CHANGE_REMEDY,
                        shard->bytes, bytes);
        return false;
    } else if (change != SF_VERSION_SAME) {
        attempt->is_undecided = change == SF_VERSION_UNDECIDED;
        sf_attempt_fail(attempt, verdict_of_change(attempt, change),
                        "changed during the run: %s; " SF_CHANGE_REMEDY,
                        describe_change(shard, change));
        return false;
    }
    if (shard->pinned && request->kind != SF_REQUEST_RANGE)
        request->bytes = sf_min(request->bytes, shard->bytes);
    return true;
}

static sf_outcome verdict_of_status(int status)
{
    if (status == 429 || status == 503)
        return SF_OUTCOME_THROTTLED;
    if (status == 408 || (status >= 500 && status != 501 && status != 505))
        return SF_OUTCOME_RETRY;
    if ((status >= 301 && status <= 303) || status == 307 || status == 308)
        return SF_OUTCOME_REDIRECT;
    return SF_OUTCOME_REFUSED;
}

static void judge_range(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    uint64_t bytes = reply->range_last - reply->range_first + 1;
    if (reply->range_first != attempt->offset || bytes > attempt->bytes ||
        (reply->content_bytes != SF_UNKNOWN && reply->content_bytes != bytes))
        sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "the server sent another range than asked");
    else if (sf_attempt_pin(attempt, reply->range_total, &reply->validator))
        attempt->body_bytes = bytes;
}

/* The server sends everything. */
static void judge_whole(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    sf_request *request = attempt->request;
    sf_shard *shard = request->shard;
    if (reply->html) {
        sf_attempt_fail(attempt, SF_OUTCOME_PAGE, "%sthe server sent an HTML page",
                        request->kind == SF_REQUEST_QUERY ? "" : "not a tar file: ");
    } else if (attempt->resolves) { /* a mirror, or a small file: ask again, with the range */
        shard->is_not_redirected = true;
        attempt->verdict = SF_OUTCOME_AGAIN;
    } else if (sf_attempt_pin(attempt, reply->content_bytes, &reply->validator)) {
        attempt->skip_bytes = attempt->offset;
        attempt->body_bytes = request->bytes - attempt->position;
        if (!request->sink && reply->content_bytes != attempt->body_bytes)
            shard->ignores_range = shard->tenant->saw_range_ignored = true;
    }
}

void sf_attempt_judge(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    sf_request *request = attempt->request;
    attempt->verdict = SF_OUTCOME_BODY;
    request->status = reply->status;
    if (reply->status == 206) {
        request->shard->ignores_range = false;
        judge_range(attempt);
    } else if (reply->status == 200) {
        judge_whole(attempt);
    } else if (reply->status == 416) {
        /* No range fits an empty file. Otherwise the shard has shrunk. */
        uint64_t bytes = attempt->offset == 0 ? 0 : reply->range_total;
        if (sf_attempt_pin(attempt, bytes, &(sf_validator){0}) &&
            request->bytes > request->received)
            sf_attempt_fail(attempt, SF_OUTCOME_ODD,
                            "changed during the run: HTTP 416; " SF_CHANGE_REMEDY);
    } else {
        sf_attempt_fail(attempt, verdict_of_status(reply->status), "HTTP %d", reply->status);
    }
    if (attempt->verdict == SF_OUTCOME_BODY)
        request->shard->needs_curl |= !sf_reply_is_plain_range(reply);
}

static void note_activity(sf_attempt *attempt, uint64_t bytes)
{
    attempt->quiet_bytes += bytes;
    if (attempt->quiet_bytes >= SF_MIN_PROGRESS_BYTES || !attempt->reply.status) {
        attempt->active_ms = sf_reactor_now_ms(attempt->reactor);
        attempt->quiet_bytes = 0;
    }
}

void sf_attempt_stored(sf_attempt *attempt, uint64_t bytes)
{
    sf_request *request = attempt->request;
    note_activity(attempt, bytes);
    attempt->body_bytes -= bytes;
    attempt->position += bytes;
    request->shard->tenant->traffic.bytes += bytes;
    sf_request_advance(request, attempt->position - sf_min(attempt->position, request->received));
}

size_t sf_attempt_take(sf_attempt *attempt, const uint8_t *data, size_t bytes)
{
    sf_request *request = attempt->request;
    uint64_t skipped = sf_min(bytes, attempt->skip_bytes);
    uint64_t stored = sf_min(bytes - skipped, attempt->body_bytes);
    attempt->skip_bytes -= skipped;
    note_activity(attempt, skipped);
    if (!request->sink) {
        memcpy(sf_attempt_space(attempt), data + skipped, stored);
    } else if (request->sink(request, data + skipped, stored, &attempt->failure) < 0) {
        attempt->verdict = SF_OUTCOME_FATAL;
        return 0;
    }
    sf_attempt_stored(attempt, stored);
    return skipped + stored;
}

void sf_attempt_reached_end(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    bool is_sized = request->shard->pinned || attempt->reply.status == 206;
    if (request->kind == SF_REQUEST_RANGE || is_sized || attempt->skip_bytes > 0)
        sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "the reply ended early");
    else if (sf_url_is_pipe(attempt->location))
        request->bytes = request->received;
    else
        sf_attempt_pin(attempt, request->received, &attempt->reply.validator);
}
