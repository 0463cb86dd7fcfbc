#include "io/shard/content_check.h"

#include "io/locations/url.h"
#include "io/shard/layer.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct sf_content_check {
    sf_shard *shard;
    sf_fingerprinter *fingerprinter;
    sf_reader *next;
    sf_link waiting;
    sf_failure failure; /* which every later request gets too */
    sf_timer failure_timer;
} sf_content_check;

int sf_content_judge(const sf_shard *shard, const sf_fingerprinter_result *found,
                     sf_failure *failure)
{
    const sf_shard_content *content = shard->content.unchecked;
    sf_fingerprint_match match = sf_fingerprint_compare(&content->fingerprint, &found->fingerprint);
    /* A tenant that skips damage may use an index that was made before the damage. Damage changes
     * one place of the fingerprint, whereas regenerating a shard changes most. */
    unsigned tolerated = shard->tenant->damages ? match.agreeing : 0;
    if (found->has_further_member)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s, at byte %" PRIu64 ": the index is stale: the shard ended here, and now "
                       "has further members; make it again with shardfeed index",
                       sf_url_redact(shard->location).text, content->members_end);
    if (match.differing > tolerated)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "%s, at byte %" PRIu64 ": the bytes from here on are not those that were "
                       "indexed: the index is stale, or the shard is damaged; make it again with "
                       "shardfeed index",
                       sf_url_redact(shard->location).text,
                       sf_fingerprint_offset(match.first_differing, shard->bytes));
    return 0;
}

void sf_content_check_clear(sf_shard *shard)
{
    sf_content_check *check = shard->content.check;
    if (!check)
        return;
    shard->content.check = NULL;
    sf_fingerprinter_cancel(check->fingerprinter);
    sf_timer_stop(&check->failure_timer);
    free(check);
}

static void fail_soon(sf_content_check *check)
{
    sf_timer_start(sf_pool_reactor(check->shard->tenant->pool), &check->failure_timer, 0);
}

/* Fails one request and comes back for the next, since a callback may clear the shard. */
static void fail_next(sf_timer *timer)
{
    sf_content_check *check = SF_CONTAINER(timer, sf_content_check, failure_timer);
    sf_link *link = sf_list_pop(&check->waiting);
    if (!link)
        return;
    sf_failure failure = check->failure;
    fail_soon(check);
    sf_request_finish(SF_CONTAINER(link, sf_request, link), &failure);
}

static void on_fingerprint(void *owner, const sf_fingerprinter_result *found,
                           const sf_failure *failure)
{
    sf_content_check *check = owner;
    sf_shard *shard = check->shard;
    check->fingerprinter = NULL;
    if (failure)
        check->failure = *failure;
    if (failure || sf_content_judge(shard, found, &check->failure) < 0) {
        fail_soon(check);
        return;
    }
    shard->content.unchecked = NULL;
    for (sf_link *link; (link = sf_list_pop(&check->waiting));)
        check->next(SF_CONTAINER(link, sf_request, link));
    sf_content_check_clear(shard);
}

static void stop_waiting(sf_request *request)
{
    sf_link_remove(&request->link);
}

static sf_content_check *start_check(const sf_request *request, sf_reader *next)
{
    sf_content_check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    *check =
        (sf_content_check){.shard = request->shard, .next = next, .failure_timer.fire = fail_next};
    sf_list_init(&check->waiting);
    check->fingerprinter = sf_fingerprinter_start(&(sf_fingerprinter_plan){
        .shard = request->shard,
        .members_end = request->shard->content.unchecked->members_end,
        .deadline_ms = request->deadline_ms,
        .done = on_fingerprint,
        .owner = check,
    });
    if (check->fingerprinter)
        return check;
    free(check);
    return NULL;
}

void sf_content_check_before(sf_request *request, sf_reader *next)
{
    sf_shard *shard = request->shard;
    if (!shard->content.check && !(shard->content.check = start_check(request, next))) {
        sf_request_fail_for_memory(request);
        return;
    }
    request->received = 0;
    request->cancel = stop_waiting;
    sf_list_append(&shard->content.check->waiting, &request->link);
    if (shard->content.check->failure.cause)
        fail_soon(shard->content.check);
}
