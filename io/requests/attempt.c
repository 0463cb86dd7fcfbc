#include "io/requests/attempt.h"

#include "io/requests/judge.h"

static sf_attempt *attempt_of(sf_transfer *transfer)
{
    return SF_CONTAINER(transfer, sf_attempt, transfer);
}

/* Where in the request the transfer's next byte belongs. */
static uint64_t position_of(const sf_attempt *attempt)
{
    return attempt->transfer.offset - attempt->request->offset + attempt->transfer.stored_bytes;
}

static sf_question question_of(const sf_attempt *attempt)
{
    const sf_transfer *transfer = &attempt->transfer;
    const sf_request *request = attempt->request;
    const sf_shard *shard = request->shard;
    sf_question question = {
        .kind = request->kind,
        .is_file = sf_url_is_file(transfer->location),
        .is_pipe = sf_url_is_pipe(transfer->location),
        .has_sink = request->sink != NULL,
        .resolves = attempt->resolves,
        .accepts_gzip = attempt->accepts_gzip,
        .others_ignore_range = shard->tenant->hosts.has_ignored_range,
        .whole_replies = request->pool.whole_replies,
        .is_skipping = transfer->skip_bytes > 0,
        .offset = transfer->offset,
        .bytes = transfer->bytes,
        .sent_ms = attempt->started_ms,
        .request_bytes = request->bytes,
        .position = position_of(attempt),
        .received = request->received,
        .facts = {.bytes = shard->bytes,
                  .version = shard->version,
                  .pin = shard->pin,
                  .pinned = shard->pinned,
                  .is_fixed = shard->is_fixed,
                  .server = shard->server,
                  .versions = shard->tenant->hosts.versions},
    };
    if (shard->replicas)
        memcpy(question.facts.replica_tags, shard->replicas->tags, sizeof shard->replicas->tags);
    return question;
}

static void apply(sf_attempt *attempt, sf_judgement judgement)
{
    sf_shard *shard = attempt->request->shard;
    attempt->transfer.outcome = judgement.outcome;
    attempt->transfer.skip_bytes = judgement.skip_bytes;
    attempt->transfer.body_bytes = judgement.body_bytes;
    attempt->is_undecided = judgement.is_undecided;
    attempt->request->pool.whole_replies += judgement.is_unwanted_whole;
    attempt->request->bytes = judgement.request_bytes;
    shard->bytes = judgement.facts.bytes;
    shard->version = judgement.facts.version;
    shard->pin = judgement.facts.pin;
    shard->pinned = judgement.facts.pinned;
    shard->server = judgement.facts.server;
    shard->tenant->hosts.versions = judgement.facts.versions;
    if (shard->server.ignores_range)
        shard->tenant->hosts.has_ignored_range = true;
}

static void on_header(sf_transfer *transfer, const char *line, size_t bytes)
{
    sf_request *request = attempt_of(transfer)->request;
    request->header(request, line, bytes);
}

static void on_head(sf_transfer *transfer)
{
    sf_attempt *attempt = attempt_of(transfer);
    sf_question question = question_of(attempt);
    attempt->request->status = transfer->reply.status;
    apply(attempt, sf_judge_head(&question, &transfer->reply, sf_now_ms(), &transfer->failure));
}

/* This runs on an I/O thread, and follows what on_head() will do later. */
static void judge_by_question(sf_transfer *shadow, void *knowledge)
{
    sf_question *question = knowledge;
    sf_question now = *question;
    now.position += shadow->stored_bytes;
    sf_judgement judgement = sf_judge_head(&now, &shadow->reply, sf_now_ms(), &shadow->failure);
    shadow->outcome = judgement.outcome;
    shadow->skip_bytes = judgement.skip_bytes;
    shadow->body_bytes = judgement.body_bytes;
    question->request_bytes = judgement.request_bytes;
    question->facts = judgement.facts;
}

bool sf_attempt_start_on_thread(sf_attempt *attempt, sf_io_threads *threads, sf_transport transport)
{
    /* Queries are small, and the lines of a head cannot wait for the control thread. */
    if (!threads || attempt->request->kind == SF_REQUEST_QUERY || attempt->transfer.header)
        return false;
    sf_question question = question_of(attempt);
    return sf_io_threads_start(threads, &attempt->transfer, transport,
                               attempt->leader ? &attempt->leader->transfer : NULL,
                               (sf_stand_in_judge){judge_by_question, &question, sizeof question});
}

static int on_sink(sf_transfer *transfer, const uint8_t *data, size_t bytes)
{
    sf_request *request = attempt_of(transfer)->request;
    return request->sink(request, data, bytes, &transfer->failure);
}

/* A hedged request has two transfers, which write the same bytes into one buffer. The request
 * advances with whichever is ahead. */
static void on_stored(sf_transfer *transfer, uint64_t bytes)
{
    sf_request *request = attempt_of(transfer)->request;
    sf_traffic *traffic = &request->shard->tenant->traffic;
    uint64_t position = position_of(attempt_of(transfer));
    traffic->bytes += bytes;
    traffic->direct_bytes += transfer->is_fast ? bytes : 0;
    sf_request_advance(request, position - sf_min(position, request->received));
}

char *sf_attempt_locate(const sf_request *request)
{
    const sf_shard *shard = request->shard;
    return shard->redirect.url ? strdup(shard->redirect.url)
                               : shard->tenant->provider->locate(request);
}

sf_attempt *sf_attempt_open(sf_request *request, sf_reactor *reactor,
                            void (*ended)(sf_transfer *transfer))
{
    const sf_shard *shard = request->shard;
    sf_attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt || !(attempt->transfer.location = sf_attempt_locate(request))) {
        free(attempt);
        return NULL;
    }
    if (request->sink)
        request->bytes = shard->pinned ? shard->bytes : SF_UNKNOWN;
    attempt->request = request;
    attempt->started_ms = sf_reactor_now_ms(reactor);
    attempt->is_redirected = shard->redirect.url != NULL;
    attempt->target_ms = shard->redirect.received_ms;

    sf_transfer *transfer = &attempt->transfer;
    transfer->reactor = reactor;
    transfer->access = shard->tenant->access;
    transfer->offset = request->offset + request->received;
    transfer->bytes = request->sink ? SF_UNKNOWN : request->bytes - request->received;
    transfer->buffer = request->sink ? NULL : request->buffer + request->received;
    /* A new connection may reach another replica or address. */
    transfer->needs_new_connection = request->pool.mismatches > 0 || request->pool.attempt ||
                                     request->pool.needs_new_connection ||
                                     request->wants_new_connection;
    transfer->active_ms = attempt->started_ms;
    transfer->header = request->header ? on_header : NULL;
    transfer->judge = on_head;
    transfer->sink = request->sink ? on_sink : NULL;
    transfer->stored = on_stored;
    transfer->ended = ended;
    return attempt;
}

void sf_attempt_close(sf_attempt *attempt)
{
    sf_strings_free(&attempt->transfer.headers);
    free(attempt->transfer.location);
    free(attempt);
}

static bool stays_on_origin(const sf_attempt *attempt)
{
    if (!attempt->is_redirected)
        return true;
    char *origin = attempt->request->shard->tenant->provider->locate(attempt->request);
    bool is_same = origin && sf_url_same_host(origin, attempt->transfer.location);
    free(origin);
    return is_same;
}

int sf_attempt_prepare(sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    const sf_request *request = attempt->request;
    const sf_provider *provider = request->shard->tenant->provider;
    if (!sf_url_split(transfer->location, &transfer->url))
        return 0;
    bool is_whole = request->sink && transfer->offset == 0 &&
                    (request->kind == SF_REQUEST_QUERY || !request->shard->pinned);
    attempt->resolves = provider->resolves(request, transfer->location);
    transfer->sends_range = !attempt->resolves && !is_whole;
    attempt->own_origin = stays_on_origin(attempt);
    if (!attempt->own_origin)
        return 0;
    for (uint32_t i = 0; i < transfer->access->header_count; i++) {
        if (!sf_strings_adopt(&transfer->headers, strdup(transfer->access->headers[i]))) {
            transfer->outcome = SF_OUTCOME_FATAL;
            return sf_fail_memory(&transfer->failure);
        }
    }
    return provider->authorize(attempt);
}

static void check_reply(sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    if (attempt->request->check(attempt->request, &transfer->failure) < 0)
        transfer->outcome =
            transfer->failure.error_class == SF_CLASS_OUTAGE ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL;
}

void sf_attempt_conclude(sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    sf_request *request = attempt->request;
    if (transfer->has_short_body) {
        sf_question question = question_of(attempt);
        apply(attempt,
              sf_judge_short_body(&question, &transfer->reply, sf_now_ms(), &transfer->failure));
    }
    request->shard->server.needs_curl |= transfer->is_too_long;
    /* A query cannot be resumed, even if the server chose to send only a range of it. */
    if (request->kind == SF_REQUEST_QUERY) {
        if (transfer->outcome == SF_OUTCOME_BODY && request->received != request->bytes)
            sf_transfer_fail(transfer, SF_OUTCOME_RETRY, "the reply ended early");
        else if (transfer->outcome == SF_OUTCOME_BODY && request->check)
            check_reply(attempt);
        if (transfer->outcome != SF_OUTCOME_BODY)
            request->received = 0;
    }
    request->shard->tenant->provider->interpret(attempt);
}
