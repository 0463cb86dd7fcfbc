#include "io/disk_cache.h"

#include "io/disk.h"
#include "io/ledger.h"
#include "io/shard.h"
#include "io/vector.h"

#include <isa-l/crc.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <sys/stat.h>

/* Blocks are as small as tar's, so that no request has to be widened to whole ones. An entry is a
 * row of groups, each a page of checksums and then their blocks, so any length of it is usable. */
#define BLOCK_BYTES UINT64_C(512)
#define GROUP_BLOCKS (SF_LEDGER_UNIT / sizeof(uint32_t))
#define GROUP_BYTES (SF_LEDGER_UNIT + GROUP_BLOCKS * BLOCK_BYTES)

struct sf_disk_cache {
    char *folder;
    uint64_t limit_bytes;
    const sf_source *shards;
    uint32_t count;
    uint64_t run; /* stands in for the version of a shard that has none */

    pthread_mutex_t lock;
    sf_ledger *ledger; /* under the lock; opened by the first read */
};

typedef struct {
    uint64_t key;
    uint32_t seed; /* of its checksums, so that another shard's entry could never pass */
} identity;

typedef struct {
    sf_job job;
    sf_disk_cache *cache;
    sf_request *asker, fetch; /* the fetch covers all that was missing */
    identity id;
    uint64_t covered; /* bytes of the shard that its entry has room for */
} lookup;

sf_disk_cache *sf_disk_cache_open(const char *folder, uint64_t limit_bytes, const sf_source *shards,
                                  uint32_t count)
{
    sf_disk_cache *cache = malloc(sizeof *cache);
    char *own = cache ? sf_printed("%s/shards1", folder) : NULL;
    if (!own) {
        free(cache);
        return NULL;
    }
    *cache = (sf_disk_cache){
        .folder = own, .limit_bytes = limit_bytes, .shards = shards, .count = count};
    cache->run = sf_unique_number();
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void sf_disk_cache_close(sf_disk_cache *cache)
{
    if (!cache)
        return;
    sf_ledger_close(cache->ledger);
    pthread_mutex_destroy(&cache->lock);
    free(cache->folder);
    free(cache);
}

/* A hash, so no URL or credential is stored. */
static identity identify(const sf_disk_cache *cache, const sf_source *source)
{
    uint64_t version = sf_source_cache_version(source);
    uint64_t words[6] = {source->bytes, version ? version : cache->run};
    SHA256((const uint8_t *)source->location, strlen(source->location), (uint8_t *)&words[2]);
    uint64_t hash[4];
    SHA256((const uint8_t *)words, sizeof words, (uint8_t *)hash);
    return (identity){hash[0], (uint32_t)hash[1]};
}

static uint64_t checksum_at(uint64_t block)
{
    return block / GROUP_BLOCKS * GROUP_BYTES + block % GROUP_BLOCKS * sizeof(uint32_t);
}

static uint64_t data_at(uint64_t block)
{
    return block / GROUP_BLOCKS * GROUP_BYTES + SF_LEDGER_UNIT + block % GROUP_BLOCKS * BLOCK_BYTES;
}

static uint64_t covered_by(int fd)
{
    struct stat info;
    uint64_t bytes = fd >= 0 && fstat(fd, &info) == 0 ? (uint64_t)info.st_size : 0;
    uint64_t rest = sf_max(bytes % GROUP_BYTES, SF_LEDGER_UNIT) - SF_LEDGER_UNIT;
    return (bytes / GROUP_BYTES * GROUP_BLOCKS + rest / BLOCK_BYTES) * BLOCK_BYTES;
}

static bool is_on_the_same_disk(const char *path, const char *folder)
{
    struct stat file;
    struct stat cache;
    return sf_url_is_file(path) && stat(path, &file) == 0 && stat(folder, &cache) == 0 &&
           file.st_dev == cache.st_dev;
}

static void open_ledger(sf_disk_cache *cache)
{
    uint64_t *keys = calloc(cache->count, sizeof *keys);
    for (uint32_t i = 0; keys && i < cache->count; i++)
        keys[i] = identify(cache, &cache->shards[i]).key;
    cache->ledger =
        keys ? sf_ledger_open(cache->folder, cache->limit_bytes, keys, cache->count) : NULL;
}

static int open_entry(lookup *own)
{
    sf_disk_cache *cache = own->cache;
    const sf_request *asker = own->asker;
    const sf_source *source = asker->source;
    pthread_mutex_lock(&cache->lock);
    if (!cache->ledger)
        open_ledger(cache);
    pthread_mutex_unlock(&cache->lock);
    int fd = sf_ledger_open_entry(cache->folder, own->id.key);
    if (covered_by(fd) >= asker->offset + asker->bytes ||
        is_on_the_same_disk(source->location, cache->folder))
        return fd;
    sf_fd_close(&fd);
    pthread_mutex_lock(&cache->lock);
    if (cache->ledger)
        sf_ledger_reserve(cache->ledger, own->id.key,
                          data_at((source->bytes - 1) / BLOCK_BYTES) + BLOCK_BYTES);
    pthread_mutex_unlock(&cache->lock);
    return sf_ledger_open_entry(cache->folder, own->id.key);
}

/* Whole blocks of a request that lie in one group. A shard's last block may be short. */
typedef struct {
    uint64_t first, count, bytes;
    uint8_t *data;
} stretch;

/* Move to the next stretch. Start with all zero. */
static bool next_stretch(const sf_request *request, uint64_t covered, stretch *at)
{
    uint64_t end = sf_min(request->offset + request->bytes, covered);
    end -= end == request->source->bytes ? 0 : end % BLOCK_BYTES;
    uint64_t first =
        at->data ? at->first + at->count : sf_round_up(request->offset, BLOCK_BYTES) / BLOCK_BYTES;
    if (first * BLOCK_BYTES >= end)
        return false;
    uint64_t bytes =
        sf_min(end - first * BLOCK_BYTES, (GROUP_BLOCKS - first % GROUP_BLOCKS) * BLOCK_BYTES);
    *at = (stretch){first, sf_round_up(bytes, BLOCK_BYTES) / BLOCK_BYTES, bytes,
                    request->buffer + (first * BLOCK_BYTES - request->offset)};
    return true;
}

/* Never 0, which stands for a block that is not there. */
static uint32_t checksum_of(const lookup *own, const stretch *at, uint64_t nth)
{
    uint64_t bytes = sf_min(BLOCK_BYTES, at->bytes - nth * BLOCK_BYTES);
    uint32_t sum = crc32_iscsi(at->data + nth * BLOCK_BYTES, (int)bytes,
                               own->id.seed + (uint32_t)(at->first + nth));
    return sum ? sum : 1;
}

static void look_up(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    const sf_request *asker = own->asker;
    own->id = identify(own->cache, asker->source);
    int fd = open_entry(own);
    own->covered = covered_by(fd);
    /* What is missing lies between the blocks that are found at the start and those at the end. */
    uint64_t head_end = asker->offset;
    uint64_t tail_start = 0;
    uint64_t tail_end = 0;
    for (stretch at = {0}; next_stretch(asker, own->covered, &at);) {
        uint32_t sums[GROUP_BLOCKS];
        bool has_any = false;
        bool is_read = sf_disk_read_at(fd, sums, at.count * sizeof *sums, checksum_at(at.first));
        for (uint64_t i = 0; is_read && i < at.count; i++)
            has_any |= sums[i] != 0;
        is_read = has_any && sf_disk_read_at(fd, at.data, at.bytes, data_at(at.first));
        for (uint64_t i = 0; is_read && i < at.count; i++) {
            uint64_t start = (at.first + i) * BLOCK_BYTES;
            if (!sums[i] || sums[i] != checksum_of(own, &at, i))
                continue;
            tail_start = start == tail_end ? tail_start : start;
            tail_end = sf_min(start + BLOCK_BYTES, asker->source->bytes);
            head_end = start == head_end ? tail_end : head_end;
        }
    }
    sf_fd_close(&fd);
    uint64_t end = asker->offset + asker->bytes;
    own->fetch.offset = head_end;
    own->fetch.bytes = (tail_end == end ? sf_max(tail_start, head_end) : end) - head_end;
}

/* Nothing is synced or locked: all writers write the same bytes, and a torn block fails its
 * checksum. */
static void store(sf_job *job)
{
    const lookup *own = SF_CONTAINER(job, lookup, job);
    int fd = sf_ledger_open_entry(own->cache->folder, own->id.key);
    bool written = true;
    for (stretch at = {0}; written && next_stretch(&own->fetch, covered_by(fd), &at);) {
        uint32_t sums[GROUP_BLOCKS];
        for (uint64_t i = 0; i < at.count; i++)
            sums[i] = checksum_of(own, &at, i);
        written = sf_disk_write_at(fd, at.data, at.bytes, data_at(at.first)) &&
                  sf_disk_write_at(fd, sums, at.count * sizeof *sums, checksum_at(at.first));
    }
    sf_fd_close(&fd);
}

static sf_crew *crew_of(const sf_request *request)
{
    return sf_pool_disk_crew(request->source->tenant->pool);
}

static void cancel(sf_request *asker)
{
    lookup *own = asker->holder;
    sf_crew_cancel(crew_of(asker), &own->job);
    sf_request_cancel(&own->fetch);
    free(own);
}

static void finish(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    sf_request *asker = own->asker;
    asker->source->tenant->traffic.cached_bytes += asker->bytes - own->fetch.bytes;
    free(own);
    sf_request_advance(asker, asker->bytes);
    sf_request_finish(asker, NULL);
}

static void on_fetched(sf_request *fetch, const sf_failure *failure)
{
    lookup *own = fetch->owner;
    sf_request *asker = own->asker;
    if (failure) {
        free(own);
        sf_request_finish(asker, failure);
    } else if (fetch->offset < own->covered) {
        own->job.run = store;
        own->job.done = finish;
        sf_crew_submit(crew_of(asker), &own->job);
    } else {
        finish(&own->job);
    }
}

static void on_looked_up(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    own->fetch.buffer = own->asker->buffer + (own->fetch.offset - own->asker->offset);
    if (own->fetch.bytes > 0)
        sf_origin_read(&own->fetch);
    else
        finish(job);
}

void sf_disk_cache_read(sf_request *request)
{
    lookup *own = malloc(sizeof *own);
    if (!own) {
        sf_origin_read(request);
        return;
    }
    *own = (lookup){
        .job = {.run = look_up, .done = on_looked_up, .deadline_ms = request->deadline_ms},
        .cache = request->source->tenant->cache,
        .asker = request,
        .fetch = {.source = request->source,
                  .deadline_ms = request->deadline_ms,
                  .owner = own,
                  .done = on_fetched},
    };
    request->received = 0;
    request->holder = own;
    request->cancel = cancel;
    sf_crew_submit(crew_of(request), &own->job);
}
