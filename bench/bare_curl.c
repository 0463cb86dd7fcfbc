/* The limit for HTTPS: loops of libcurl, one in each thread, that fetch shards in 4 MiB ranges.
 * Each connection copies every range into the same 4 MiB.
 *
 * usage: bare_curl BASE_URL CERTIFICATE THREADS < lines of "PATH BYTES"
 * prints: BYTES SECONDS */
#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    RANGE_BYTES = 4 << 20,
    CONNECTIONS = 32,
};

typedef struct {
    CURL *handle;
    size_t received;
    char buffer[RANGE_BYTES];
} connection;

static const char *base_url, *certificate;
static size_t threads;
static _Atomic uint64_t total_bytes;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "bare_curl: cannot %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static size_t keep(const char *data, size_t size, size_t count, void *owner)
{
    connection *c = owner;
    require(size * count <= RANGE_BYTES - c->received, "get a range");
    memcpy(c->buffer + c->received, data, size * count);
    c->received += size * count;
    return size * count;
}

/* Returns false when no range is left. */
static bool request_next(CURLM *loop, connection *c)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char path[1024];
    static uint64_t offset;
    static uint64_t size;
    char url[2048];
    char range[48];
    pthread_mutex_lock(&lock);
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the list is in the pipe already
    char *space = offset >= size && fgets(path, sizeof path, stdin) ? strchr(path, ' ') : NULL;
    if (space) {
        *space = 0;
        size = strtoull(space + 1, NULL, 10);
        offset = 0;
    }
    bool has_more = offset < size;
    snprintf(url, sizeof url, "%s%s", base_url, path);
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, offset, offset + RANGE_BYTES - 1);
    offset += RANGE_BYTES;
    pthread_mutex_unlock(&lock);
    c->received = 0;
    curl_easy_setopt(c->handle, CURLOPT_URL, url);
    curl_easy_setopt(c->handle, CURLOPT_RANGE, range);
    return has_more && curl_multi_add_handle(loop, c->handle) == CURLM_OK;
}

static void *run(void *unused)
{
    size_t count = CONNECTIONS / threads;
    CURLM *loop = curl_multi_init();
    connection *connections = calloc(count, sizeof *connections);
    require(loop && connections, "allocate");
    size_t active = 0;
    for (connection *c = connections; c < connections + count; c++) {
        c->handle = curl_easy_init();
        curl_easy_setopt(c->handle, CURLOPT_CAINFO, certificate);
        curl_easy_setopt(c->handle, CURLOPT_BUFFERSIZE, 512L << 10);
        curl_easy_setopt(c->handle, CURLOPT_FAILONERROR, 1L);
        curl_easy_setopt(c->handle, CURLOPT_WRITEFUNCTION, keep);
        curl_easy_setopt(c->handle, CURLOPT_WRITEDATA, c);
        curl_easy_setopt(c->handle, CURLOPT_PRIVATE, c);
        active += request_next(loop, c);
    }
    for (int ignored; active > 0;) {
        curl_multi_poll(loop, NULL, 0, 1000, NULL);
        curl_multi_perform(loop, &ignored);
        for (const CURLMsg *message; (message = curl_multi_info_read(loop, &ignored));) {
            require(message->data.result == CURLE_OK, "fetch");
            char *owner;
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
            connection *c = (void *)owner;
            curl_multi_remove_handle(loop, c->handle);
            total_bytes += c->received;
            active -= !request_next(loop, c);
        }
    }
    free(connections);
    return unused;
}

int main(int argc, char **argv)
{
    require(argc == 4, "run without BASE_URL, CERTIFICATE and THREADS");
    base_url = argv[1];
    certificate = argv[2];
    threads = strtoul(argv[3], NULL, 10);
    require(threads > 0 && threads <= CONNECTIONS, "start so many threads");
    struct timespec began;
    struct timespec ended;
    clock_gettime(CLOCK_MONOTONIC, &began);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_t ids[CONNECTIONS];
    size_t started = 0;
    for (; started < threads; started++)
        require(pthread_create(&ids[started], NULL, run, NULL) == 0, "start a thread");
    while (started > 0)
        pthread_join(ids[--started], NULL);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%" PRIu64 " %.6f\n", (uint64_t)total_bytes,
           (double)(ended.tv_sec - began.tv_sec) + (double)(ended.tv_nsec - began.tv_nsec) / 1e9);
    return 0;
}
