#include "io/transports/http_curl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reading this much of an unwanted body is cheaper than a new connection. */
#define MAX_DRAIN_BYTES (64 * SF_KIB)
#define MAX_HEAD_BYTES (256 * SF_KIB)

typedef struct {
    sf_curl *curl;
    sf_transfer *transfer;
    CURL *easy;
    struct curl_slist *headers, *route;
    bool has_head, judged;
    uint64_t head_bytes, drained;
    char error[CURL_ERROR_SIZE];
} curl_job;

static void release(curl_job *job)
{
    long sent = 0;
    curl_easy_getinfo(job->easy, CURLINFO_REQUEST_SIZE, &sent);
    /* If the proxy refused the tunnel, the request never reached the host. */
    long tunnel_status = 0;
    curl_easy_getinfo(job->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    job->transfer->was_sent = sent > 0 && tunnel_status < 300;
    char *peer = NULL;
    if (curl_easy_getinfo(job->easy, CURLINFO_PRIMARY_IP, &peer) == CURLE_OK && peer)
        snprintf(job->transfer->peer.text, sizeof job->transfer->peer.text, "%s", peer);
    curl_multi_remove_handle(job->curl->multi, job->easy);
    curl_easy_cleanup(job->easy);
    curl_slist_free_all(job->headers);
    curl_slist_free_all(job->route);
    free(job);
}

static void curl_abort(sf_transfer *transfer)
{
    release(transfer->state);
}

static void curl_resume(sf_transfer *transfer)
{
    curl_easy_pause(((curl_job *)transfer->state)->easy, CURLPAUSE_CONT);
}

static void judge(curl_job *job)
{
    job->judged = true;
    job->transfer->judge(job->transfer);
}

static size_t on_header(char *line, size_t one, size_t bytes, void *user)
{
    (void)one;
    curl_job *job = user;
    sf_transfer *transfer = job->transfer;
    if ((job->head_bytes += bytes) > MAX_HEAD_BYTES) {
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL,
                         "the reply's headers pass the limit of 256 KiB");
        return 0;
    }
    if (job->has_head) /* a trailer */
        return bytes;
    if (line[0] != '\r' && line[0] != '\n') {
        sf_reply_parse_line(&transfer->reply, line, bytes, time(NULL));
        if (transfer->header)
            transfer->header(transfer, line, bytes);
    } else if (transfer->reply.status >= 200) {
        job->has_head = true;
        /* A 200 is judged with its first bytes, which may reveal a web page. */
        if (transfer->reply.status != 200)
            judge(job);
    }
    return bytes;
}

static size_t on_body(char *data, size_t one, size_t bytes, void *user)
{
    (void)one;
    curl_job *job = user;
    sf_transfer *transfer = job->transfer;
    size_t wanted = 0;
    if (transfer->is_paused)
        return CURL_WRITEFUNC_PAUSE;
    if (!job->judged) {
        transfer->reply.html |= sf_reply_is_page(data, bytes);
        judge(job);
    }
    if (transfer->outcome == SF_OUTCOME_BODY)
        wanted = sf_transfer_take(transfer, (const uint8_t *)data, bytes);
    else if (transfer->reply.status >= 400)
        sf_reply_read_error(&transfer->reply, data, bytes);
    job->drained += bytes - wanted;
    return job->drained > MAX_DRAIN_BYTES ? 0 : bytes;
}

static bool is_permanent(CURLcode code)
{
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
           code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL;
}

static void conclude(curl_job *job, CURLcode code)
{
    sf_transfer *transfer = job->transfer;
    if (job->has_head && !job->judged && code == CURLE_OK)
        judge(job);
    if (transfer->outcome != SF_OUTCOME_BODY || (job->judged && transfer->body_bytes == 0))
        return;
    if (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY)
        transfer->name_status = SF_NAME_UNKNOWN;
    /* libcurl reports a header that is too long as a lack of memory. */
    if (code == CURLE_OUT_OF_MEMORY && transfer->reply.status)
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL,
                         "a header of the reply passes the limit of 100 KiB");
    else if (code != CURLE_OK)
        sf_transfer_fail(transfer, is_permanent(code) ? SF_OUTCOME_FATAL : SF_OUTCOME_RETRY, "%s",
                         *job->error ? job->error : curl_easy_strerror(code));
    else if (job->judged)
        transfer->has_short_body = true;
    else
        sf_transfer_fail(transfer, SF_OUTCOME_RETRY, "the reply ended early");
}

void sf_http_curl_finished(CURL *easy, CURLcode code)
{
    char *text = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &text);
    curl_job *job = (void *)text;
    sf_transfer *transfer = job->transfer;
    conclude(job, code);

    char *redirect = NULL;
    if (curl_easy_getinfo(easy, CURLINFO_REDIRECT_URL, &text) == CURLE_OK && text)
        redirect = strdup(text);
    release(job);
    transfer->redirect = redirect;
    transfer->ended(transfer);
    free(redirect);
}

static bool add_headers(curl_job *job)
{
    const sf_strings *headers = &job->transfer->headers;
    for (size_t i = 0; i < headers->count; i++) {
        struct curl_slist *longer = curl_slist_append(job->headers, headers->items[i]);
        if (!longer)
            return false;
        job->headers = longer;
    }
    return true;
}

/* libcurl gets the route as the answer to its own look-up, so it still tries one address after the
 * other, and reuses a connection to any of them. */
static bool add_route(curl_job *job)
{
    const sf_url *url = &job->transfer->url;
    const sf_route *route = &job->transfer->route;
    if (route->count == 0 || *url->authority == '[')
        return true;
    char entry[sizeof url->origin + SF_MAX_ADDRESSES * (sizeof(sf_address) + sizeof ",[]")];
    char *at = entry + sprintf(entry, "%.*s:%u", (int)url->host_bytes, url->authority, url->port);
    for (uint32_t i = 0; i < route->count; i++)
        at += sprintf(at, sf_address_is_ipv6(&route->each[i]) ? "%c[%s]" : "%c%s", i ? ',' : ':',
                      route->each[i].text);
    job->route = curl_slist_append(NULL, entry);
    return job->route != NULL;
}

static bool configure(curl_job *job)
{
    const sf_transfer *transfer = job->transfer;
    const sf_access *access = transfer->access;
    const sf_range_text range = sf_transfer_range(transfer);
    bool ok = add_headers(job) && add_route(job);
#define SET(option, value) (ok &= curl_easy_setopt(job->easy, CURLOPT_##option, value) == CURLE_OK)
    SET(URL, transfer->location);
    SET(RANGE, transfer->sends_range ? range.text : NULL);
    SET(PATH_AS_IS, 1L);
    SET(HTTPHEADER, job->headers);
    SET(RESOLVE, job->route);
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Otherwise an abort would wait for libcurl's own look-up, as of a proxy's name. */
    curl_easy_setopt(job->easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    SET(USERAGENT, SF_USER_AGENT);
    /* Several HTTP/1.1 connections carry bulk data better than one HTTP/2 connection. */
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(BUFFERSIZE, 128L * 1024);
    SET(NOSIGNAL, 1L);
    SET(FRESH_CONNECT, (long)transfer->needs_new_connection);
    SET(PROXY, sf_access_proxy(access, &transfer->url));
    SET(NOPROXY, access->no_proxy);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    if (*access->ca_file)
        SET(CAINFO, access->ca_file);
    /* With a folder, even its default one, libcurl parses the file again for each connection. */
    if (*access->ca_file || *access->ca_folder)
        curl_easy_setopt(job->easy, CURLOPT_CAPATH, *access->ca_folder ? access->ca_folder : NULL);
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, job);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, job);
    SET(ERRORBUFFER, job->error);
    SET(PRIVATE, job);
#undef SET
    return ok;
}

bool sf_http_curl_start(sf_curl *curl, sf_transfer *transfer)
{
    curl_job *job = malloc(sizeof *job);
    if (job) {
        *job = (curl_job){.curl = curl, .transfer = transfer, .easy = curl_easy_init()};
        transfer->state = job;
        transfer->abort = curl_abort;
        transfer->resume = curl_resume;
        if (job->easy && configure(job) &&
            curl_multi_add_handle(curl->multi, job->easy) == CURLM_OK)
            return true;
        release(job);
    }
    sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "libcurl cannot set up a request");
    return false;
}
