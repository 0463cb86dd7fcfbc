#include "io/attempt.h"

#include <inttypes.h>

bool sf_attempt_pin(sf_attempt *attempt, uint64_t bytes, uint64_t version)
{
    sf_source *source = attempt->request->source;
    if (!source->pinned) {
        source->pinned = bytes != SF_UNKNOWN;
        source->bytes = bytes;
        source->version = version;
    } else if (bytes != SF_UNKNOWN && bytes != source->bytes) {
        sf_attempt_fail(attempt, SF_VERDICT_FATAL,
                        "changed during the run: it had %" PRIu64 " bytes, and now has %" PRIu64,
                        source->bytes, bytes);
        return false;
    } else if (version && source->version && version != source->version) {
        sf_attempt_fail(attempt, SF_VERDICT_FATAL, "changed during the run: its %s is new",
                        sf_url_is_file(source->location) ? "modification time" : "ETag");
        return false;
    }
    return true;
}

static const char *explain_status(int status)
{
    switch (status) {
    case 401:
        return " (unauthorized); pass credentials in headers";
    case 403:
        return " (forbidden); check the credentials and their permissions";
    case 404:
    case 410:
        return " (not found); check the URL and the pattern's range";
    case 429:
        return " (too many requests)";
    default:
        return "";
    }
}

static sf_verdict verdict_of_status(int status)
{
    if (status == 429 || status == 503)
        return SF_VERDICT_THROTTLED;
    if (status == 408 || (status >= 500 && status != 501 && status != 505))
        return SF_VERDICT_RETRY;
    if ((status >= 301 && status <= 303) || status == 307 || status == 308)
        return SF_VERDICT_REDIRECT;
    return SF_VERDICT_REFUSED;
}

static void judge_range(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    uint64_t bytes = reply->range_last - reply->range_first + 1;
    if (reply->range_first != attempt->offset || bytes > attempt->bytes ||
        (reply->content_bytes != SF_UNKNOWN && reply->content_bytes != bytes))
        sf_attempt_fail(attempt, SF_VERDICT_RETRY, "the server sent another range than asked");
    else if (reply->range_total == SF_UNKNOWN && !attempt->request->source->pinned)
        sf_attempt_fail(attempt, SF_VERDICT_FATAL, "the server does not tell its size");
    else if (sf_attempt_pin(attempt, reply->range_total, reply->version))
        attempt->body_bytes = bytes;
}

/* The server ignored Range, and sends everything. */
static void judge_whole(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    if (reply->html) {
        sf_attempt_fail(attempt, SF_VERDICT_PAGE, "not a tar file: the server sent an HTML page");
    } else if (sf_attempt_pin(attempt, reply->content_bytes, reply->version)) {
        attempt->skip_bytes = attempt->offset;
        attempt->body_bytes = attempt->bytes;
        attempt->request->source->tenant->saw_range_ignored |= attempt->offset > 0;
    }
}

void sf_attempt_judge(sf_attempt *attempt)
{
    const sf_reply *reply = &attempt->reply;
    attempt->verdict = SF_VERDICT_BODY;
    if (reply->status == 206) {
        judge_range(attempt);
    } else if (reply->status == 200) {
        judge_whole(attempt);
    } else if (reply->status == 416) {
        /* No range fits an empty file. Otherwise the shard has shrunk. */
        uint64_t bytes = attempt->offset == 0 ? 0 : reply->range_total;
        if (sf_attempt_pin(attempt, bytes, 0) && attempt->request->bytes > 0)
            sf_attempt_fail(attempt, SF_VERDICT_FATAL, "changed during the run: HTTP 416");
    } else {
        sf_attempt_fail(attempt, verdict_of_status(reply->status), "HTTP %d%s", reply->status,
                        explain_status(reply->status));
    }
    if (attempt->verdict == SF_VERDICT_BODY)
        attempt->request->source->needs_curl |= !sf_reply_is_plain_range(reply);
}

void sf_attempt_stored(sf_attempt *attempt, uint64_t bytes)
{
    sf_request *request = attempt->request;
    attempt->active_ms = sf_reactor_now_ms(attempt->reactor);
    attempt->body_bytes -= bytes;
    request->received += bytes;
    request->source->tenant->traffic.bytes += bytes;
    if (request->progress && bytes > 0)
        request->progress(request);
}
