#include "io/requests/judge.h"

#include <inttypes.h>

/* The arguments and the result of one call. */
typedef struct {
    const sf_question *question;
    const sf_reply *reply;
    uint64_t now_ms;
    sf_failure *failure;
    sf_judgement result;
} context;

#define reject(c, new_outcome, ...)       \
    ((c)->result.outcome = (new_outcome), \
     sf_failure_set((c)->failure, SF_CAUSE_SOURCE, __VA_ARGS__))

static context begin(const sf_question *question, const sf_reply *reply, uint64_t now_ms,
                     sf_failure *failure)
{
    return (context){question,
                     reply,
                     now_ms,
                     failure,
                     {.request_bytes = question->request_bytes, .facts = question->facts}};
}

/* A local file, or a range with a new ETag, has certainly changed. Any other reply may come from a
 * proxy, and a different date or an older ETag may come from a replica. */
static sf_outcome outcome_of_change(int status, sf_version_change change, bool has_new_size)
{
    if (status == 206 && change == SF_VERSION_OTHER_TAG)
        return has_new_size ? SF_OUTCOME_FATAL : SF_OUTCOME_DISPUTED;
    return status == 0 || (status == 206 && change == SF_VERSION_NEW_TAG) ? SF_OUTCOME_FATAL
                                                                          : SF_OUTCOME_MISMATCH;
}

static const char *describe_change(const context *c, sf_version_change change)
{
    if (change == SF_VERSION_NEW_INODE)
        return "another file has taken its place";
    if (change != SF_VERSION_NEW_TAG && change != SF_VERSION_OTHER_TAG)
        return "its Last-Modified is new";
    if (c->question->is_file)
        return "its modification time is new";
    return c->reply->has_generation ? "its generation is new" : "its ETag is new";
}

static bool is_replica(const sf_file_facts *facts, uint64_t tag)
{
    for (size_t i = 0; tag && i < SF_MAX_REPLICA_TAGS; i++) {
        if (facts->replica_tags[i] == tag)
            return true;
    }
    return false;
}

static bool agrees_with_pin(context *c, uint64_t bytes, const sf_validator *validator)
{
    sf_file_facts *facts = &c->result.facts;
    bool has_new_size = bytes != SF_UNKNOWN && bytes != facts->bytes;
    sf_pin pin = facts->pin;
    sf_version_change change =
        facts->is_fixed || is_replica(facts, validator->tag)
            ? SF_VERSION_SAME
            : sf_pin_check(&pin, &facts->versions, validator, c->question->sent_ms, c->now_ms);
    sf_outcome outcome = outcome_of_change(c->reply->status, change, has_new_size);
    /* A reply of another size may be an error page, so it must not add to the pin. */
    if (has_new_size) {
        reject(c, outcome,
               "changed during the run: it had %" PRIu64 " bytes, and now has %" PRIu64
               "; " SF_CHANGE_REMEDY,
               facts->bytes, bytes);
        return false;
    }
    facts->pin = pin;
    c->result.is_undecided = change == SF_VERSION_UNDECIDED;
    if (change != SF_VERSION_SAME)
        reject(c, outcome, "changed during the run: %s; " SF_CHANGE_REMEDY,
               describe_change(c, change));
    return change == SF_VERSION_SAME;
}

/* Pins the file's size and version, or checks them against the pin. `bytes` may be SF_UNKNOWN.
 * Returns false, with the outcome set, if they differ. */
static bool pin_or_check(context *c, uint64_t bytes, const sf_validator *validator)
{
    sf_file_facts *facts = &c->result.facts;
    if (c->question->kind == SF_REQUEST_QUERY) {
        c->result.request_bytes = bytes;
        return true;
    }
    if (!facts->pinned) {
        facts->pinned = bytes != SF_UNKNOWN;
        facts->bytes = facts->pinned ? bytes : 0;
        facts->version = sf_validator_version(validator);
        facts->pin = (sf_pin){.validator = *validator};
    } else if (!agrees_with_pin(c, bytes, validator)) {
        return false;
    }
    if (facts->pinned && c->question->kind != SF_REQUEST_RANGE)
        c->result.request_bytes = sf_min(c->result.request_bytes, facts->bytes);
    return true;
}

static sf_outcome outcome_of_status(int status)
{
    if (status == 429 || status == 503)
        return SF_OUTCOME_THROTTLED;
    if (status == 408 || (status >= 500 && status != 501 && status != 505))
        return SF_OUTCOME_RETRY;
    if ((status >= 301 && status <= 303) || status == 307 || status == 308)
        return SF_OUTCOME_REDIRECT;
    return SF_OUTCOME_REFUSED;
}

static void judge_file(context *c)
{
    if (pin_or_check(c, c->reply->content_bytes, &c->reply->validator))
        c->result.body_bytes = c->result.request_bytes - c->question->position;
}

static void judge_range(context *c)
{
    const sf_reply *reply = c->reply;
    uint64_t bytes = reply->range_last - reply->range_first + 1;
    c->result.facts.server.ignores_range = false;
    c->result.facts.server.has_sent_range = true;
    if (reply->range_first != c->question->offset || bytes > c->question->bytes ||
        (reply->content_bytes != SF_UNKNOWN && reply->content_bytes != bytes))
        reject(c, SF_OUTCOME_RETRY, "the server sent another range than asked");
    else if (pin_or_check(c, reply->range_total, &reply->validator))
        c->result.body_bytes = bytes;
}

/* A cache may send the whole file while it fetches that itself, so one such reply proves nothing.
 */
static void judge_unwanted_whole(context *c)
{
    enum {
        AT_FIRST = 3,
        AFTER_RANGES = 8
    };
    sf_server_habits *server = &c->result.facts.server;
    uint32_t proof = server->has_sent_range             ? AFTER_RANGES
                     : c->question->others_ignore_range ? 1
                                                        : AT_FIRST;
    server->ignores_range |= c->question->whole_replies + 1 >= proof;
    c->result.is_unwanted_whole = !server->ignores_range;
    if (c->result.is_unwanted_whole)
        reject(c, server->has_sent_range ? SF_OUTCOME_RETRY : SF_OUTCOME_AGAIN,
               "the server sent the whole file in place of a range");
}

static void judge_whole(context *c)
{
    const sf_question *question = c->question;
    const sf_reply *reply = c->reply;
    sf_judgement *result = &c->result;
    if (reply->html) {
        reject(c, SF_OUTCOME_PAGE, "%sthe server sent an HTML page",
               question->kind == SF_REQUEST_QUERY ? "" : "not a shard: ");
    } else if (question->accepts_gzip && reply->is_stored_gzip && !reply->is_encoded) {
        reject(c, SF_OUTCOME_FATAL,
               "it is stored with Content-Encoding: gzip, and came unpacked, as it does if a proxy "
               "drops Accept-Encoding; set its Cache-Control to no-transform");
    } else if (question->resolves) {
        /* Mirrors do not redirect, nor does the Hub for a small file. Ask again, with the range. */
        result->facts.server.is_not_redirected = true;
        result->outcome = SF_OUTCOME_AGAIN;
    } else if (pin_or_check(c, reply->content_bytes, &reply->validator)) {
        result->skip_bytes = question->offset;
        result->body_bytes = result->request_bytes - question->position;
        if (!question->has_sink && reply->content_bytes != result->body_bytes)
            judge_unwanted_whole(c);
    }
}

/* No range fits an empty file, so a 416 at offset 0 means that. Otherwise the shard has shrunk. */
static void judge_unsatisfiable(context *c)
{
    uint64_t bytes = c->question->offset == 0 ? 0 : c->reply->range_total;
    if (pin_or_check(c, bytes, &(sf_validator){0}) &&
        c->result.request_bytes > c->question->received)
        reject(c, SF_OUTCOME_MISMATCH, "changed during the run: HTTP 416; " SF_CHANGE_REMEDY);
}

sf_judgement sf_judge_head(const sf_question *question, const sf_reply *reply, uint64_t now_ms,
                           sf_failure *failure)
{
    context c = begin(question, reply, now_ms, failure);
    if (reply->status == 0)
        judge_file(&c);
    else if (reply->status == 206)
        judge_range(&c);
    else if (reply->status == 200)
        judge_whole(&c);
    else if (reply->status == 416)
        judge_unsatisfiable(&c);
    else
        reject(&c, outcome_of_status(reply->status), "HTTP %d", reply->status);
    if (reply->status && c.result.outcome == SF_OUTCOME_BODY)
        c.result.facts.server.needs_curl |= !sf_reply_is_plain_range(reply);
    return c.result;
}

sf_judgement sf_judge_short_body(const sf_question *question, const sf_reply *reply,
                                 uint64_t now_ms, sf_failure *failure)
{
    context c = begin(question, reply, now_ms, failure);
    bool is_sized = question->facts.pinned || reply->status == 206;
    if (question->kind == SF_REQUEST_RANGE || is_sized || question->is_skipping)
        reject(&c, SF_OUTCOME_RETRY, "the reply ended early");
    else if (question->is_pipe)
        c.result.request_bytes = question->received;
    else
        pin_or_check(&c, question->received, &reply->validator);
    return c.result;
}
