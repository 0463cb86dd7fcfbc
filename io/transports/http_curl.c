#include "io/transports/http_curl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reading this much of an unwanted body is cheaper than a new connection. */
#define MAX_DRAIN_BYTES (64 * SF_KIB)
#define MAX_HEAD_BYTES (256 * SF_KIB)

typedef struct {
    sf_curl *curl;
    sf_http_fast *direct;
    sf_attempt *attempt;
    CURL *easy;
    struct curl_slist *headers;
    bool has_head, judged;
    uint64_t head_bytes, drained;
    char error[CURL_ERROR_SIZE];
} transfer;

static void release(transfer *job)
{
    long sent = 0;
    curl_easy_getinfo(job->easy, CURLINFO_REQUEST_SIZE, &sent);
    long tunnel_status = 0; /* of a proxy, which is all that has answered if it is no success */
    curl_easy_getinfo(job->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    job->attempt->was_sent = sent > 0 && tunnel_status < 300;
    curl_multi_remove_handle(job->curl->multi, job->easy);
    curl_easy_cleanup(job->easy);
    curl_slist_free_all(job->headers);
    free(job);
}

static void curl_abort(sf_attempt *attempt)
{
    release(attempt->transfer);
}

static void judge(transfer *job)
{
    job->judged = true;
    sf_attempt_judge(job->attempt);
}

static size_t on_header(char *line, size_t one, size_t bytes, void *user)
{
    (void)one;
    transfer *job = user;
    sf_attempt *attempt = job->attempt;
    if ((job->head_bytes += bytes) > MAX_HEAD_BYTES) {
        sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "the reply's headers pass the limit of 256 KiB");
        return 0;
    }
    if (job->has_head) /* a trailer */
        return bytes;
    if (line[0] != '\r' && line[0] != '\n') {
        sf_reply_parse_line(&attempt->reply, line, bytes, time(NULL));
        if (attempt->request->header)
            attempt->request->header(attempt->request, line, bytes);
    } else if (attempt->reply.status >= 200) {
        job->has_head = true;
        if (attempt->reply.status != 200) /* which its first bytes may show to be a web page */
            judge(job);
    }
    return bytes;
}

static size_t on_body(char *data, size_t one, size_t bytes, void *user)
{
    (void)one;
    transfer *job = user;
    sf_attempt *attempt = job->attempt;
    size_t wanted = 0;
    if (!job->judged) {
        attempt->reply.html |= sf_reply_is_page(data, bytes);
        judge(job);
    }
    if (attempt->verdict == SF_OUTCOME_BODY)
        wanted = sf_attempt_take(attempt, (const uint8_t *)data, bytes);
    else if (attempt->reply.status >= 400)
        sf_reply_find_code(&attempt->reply, data, bytes);
    job->drained += bytes - wanted;
    return job->drained > MAX_DRAIN_BYTES ? 0 : bytes;
}

static bool is_lasting(CURLcode code)
{
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
           code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL;
}

static void conclude(transfer *job, CURLcode code)
{
    sf_attempt *attempt = job->attempt;
    if (job->has_head && !job->judged && code == CURLE_OK)
        judge(job);
    if (attempt->verdict != SF_OUTCOME_BODY || (job->judged && attempt->body_bytes == 0))
        return;
    if (code == CURLE_OUT_OF_MEMORY && attempt->reply.status) /* which is how libcurl says it */
        sf_attempt_fail(attempt, SF_OUTCOME_FATAL,
                        "a header of the reply passes the limit of 100 KiB");
    else if (code != CURLE_OK)
        sf_attempt_fail(attempt, is_lasting(code) ? SF_OUTCOME_FATAL : SF_OUTCOME_RETRY, "%s",
                        *job->error ? job->error : curl_easy_strerror(code));
    else if (job->judged)
        sf_attempt_reached_end(attempt);
    else
        sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "the reply ended early");
}

void sf_http_curl_finished(CURL *easy, CURLcode code)
{
    char *text = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &text);
    transfer *job = (void *)text;
    sf_attempt *attempt = job->attempt;
    conclude(job, code);

    if (job->judged && sf_http_fast_suits(attempt) &&
        curl_easy_getinfo(easy, CURLINFO_PRIMARY_IP, &text) == CURLE_OK && text)
        sf_http_fast_learn(job->direct, text, attempt->url.port);
    char *redirect = NULL;
    if (curl_easy_getinfo(easy, CURLINFO_REDIRECT_URL, &text) == CURLE_OK && text)
        redirect = strdup(text);
    release(job);
    attempt->redirect = redirect;
    attempt->ended(attempt);
    free(redirect);
}

static bool add_headers(transfer *job)
{
    const sf_strings *headers = &job->attempt->headers;
    for (size_t i = 0; i < headers->count; i++) {
        struct curl_slist *longer = curl_slist_append(job->headers, headers->items[i]);
        if (!longer)
            return false;
        job->headers = longer;
    }
    return true;
}

static bool configure(transfer *job)
{
    const sf_attempt *attempt = job->attempt;
    const sf_access *access = attempt->request->shard->tenant->access;
    char range[48];
    int bytes = snprintf(range, sizeof range, "%" PRIu64 "-", attempt->offset);
    if (attempt->bytes != SF_UNKNOWN)
        snprintf(range + bytes, sizeof range - (size_t)bytes, "%" PRIu64,
                 attempt->offset + attempt->bytes - 1);

    bool ok = add_headers(job);
#define SET(option, value) (ok &= curl_easy_setopt(job->easy, CURLOPT_##option, value) == CURLE_OK)
    SET(URL, attempt->location);
    SET(RANGE, sf_attempt_names_range(attempt) ? range : NULL);
    SET(PATH_AS_IS, 1L);
    SET(HTTPHEADER, job->headers);
    SET(USERAGENT, SF_USER_AGENT);
    /* Several HTTP/1.1 connections carry bulk data better than one HTTP/2 connection. */
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(BUFFERSIZE, 128L * 1024);
    SET(NOSIGNAL, 1L);
    /* After an odd reply, a new connection may reach another replica. */
    SET(FRESH_CONNECT, (long)(attempt->request->mismatches > 0));
    SET(PROXY, sf_access_proxy(access, &attempt->url));
    SET(NOPROXY, access->no_proxy);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    if (*access->ca_file) {
        SET(CAINFO, access->ca_file);
        /* With a folder too, libcurl would parse the file again for each connection. */
        curl_easy_setopt(job->easy, CURLOPT_CAPATH, NULL);
    } else if (*access->ca_folder) {
        curl_easy_setopt(job->easy, CURLOPT_CAPATH, access->ca_folder);
    }
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, job);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, job);
    SET(ERRORBUFFER, job->error);
    SET(PRIVATE, job);
#undef SET
    return ok;
}

bool sf_http_curl_start(sf_curl *curl, sf_http_fast *direct, sf_attempt *attempt)
{
    transfer *job = malloc(sizeof *job);
    if (job) {
        *job = (transfer){
            .curl = curl, .direct = direct, .attempt = attempt, .easy = curl_easy_init()};
        attempt->transfer = job;
        attempt->abort = curl_abort;
        if (job->easy && configure(job) &&
            curl_multi_add_handle(curl->multi, job->easy) == CURLM_OK)
            return true;
        release(job);
    }
    sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "libcurl cannot set up a request");
    return false;
}
