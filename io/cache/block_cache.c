#include "io/cache/block_cache.h"

#include "io/base/fs.h"
#include "io/base/vector.h"
#include "io/cache/space_quota.h"
#include "io/cache/write_credit.h"
#include "io/reactor/lent_buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <sys/stat.h>

/* A shard's entry is a file that consists of groups, each a page of checksums followed by their
 * blocks. So an entry of any length is usable. Blocks are as small as tar's, so that no request has
 * to be widened to whole ones. */
#define BLOCK_BYTES SF_CACHE_BLOCK_BYTES
#define GROUP_BLOCKS (SF_SPACE_QUOTA_UNIT / sizeof(uint32_t))
#define GROUP_BYTES (SF_SPACE_QUOTA_UNIT + GROUP_BLOCKS * BLOCK_BYTES)

/* What names a shard's entry. Other threads get a copy, since the pool writes to the shard. */
typedef struct {
    const char *location; /* borrowed */
    uint64_t bytes, version;
} shard_name;

struct sf_block_cache {
    char *folder;
    uint64_t limit_bytes;
    uint64_t run; /* stands in for the version of a shard that has none */
    sf_pool *pool;

    /* Only the reactor's thread uses these. */
    sf_job job;               /* claims the entries, and in the end gives the claim up */
    size_t holders;           /* the owner, the job that claims, and the lookups */
    sf_link waiting, dropped; /* writes whose requests still wait for them, and the others */
    sf_write_credit credit;
    sf_timer credit_timer;
    bool has_slack;
    sf_block_cache_trouble trouble;

    pthread_mutex_t names_lock; /* which nobody holds while waiting for the disk */
    shard_name *names;          /* of all shards; NULL once the owner has closed the cache */
    uint32_t count;

    pthread_mutex_t lock;
    sf_space_quota *space_quota; /* under the lock, which only writers take */
};

typedef struct {
    uint64_t key;
    uint32_t seed; /* of its checksums, so that another shard's entry could never pass */
} identity;

/* One request's way through the cache: look it up, fetch what is missing, and write that. Its jobs
 * may be stuck in the disk and outlive the request, so they touch neither that nor its shard. */
typedef struct {
    sf_link link;
    sf_block_cache *cache;
    sf_reader *next;
    sf_request *waiter; /* NULL once the lookup has been left to itself */
    sf_request fetch;

    sf_job job;
    sf_lent_buffer lent; /* the waiter's */
    sf_range wanted, missing;
    uint64_t shard_bytes;
    identity id;
    uint64_t covered; /* bytes of the shard that its entry has room for */
    uint64_t written_bytes, cpu_wait_us;
    int write_errno;
    char path[]; /* of the shard, if it is a file */
} lookup;

static shard_name name_of(const sf_shard *shard)
{
    return (shard_name){shard->location, shard->bytes, sf_shard_cache_version(shard)};
}

/* An entry is named by a hash, so that no URL or credential is stored. */
static identity identify(const sf_block_cache *cache, shard_name name)
{
    uint64_t words[6] = {name.bytes, name.version ? name.version : cache->run};
    SHA256((const uint8_t *)name.location, strlen(name.location), (uint8_t *)&words[2]);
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
    return block / GROUP_BLOCKS * GROUP_BYTES + SF_SPACE_QUOTA_UNIT +
           block % GROUP_BLOCKS * BLOCK_BYTES;
}

static uint64_t covered_by(int fd)
{
    struct stat info;
    uint64_t bytes = fd >= 0 && fstat(fd, &info) == 0 ? (uint64_t)info.st_size : 0;
    uint64_t rest = sf_max(bytes % GROUP_BYTES, SF_SPACE_QUOTA_UNIT) - SF_SPACE_QUOTA_UNIT;
    return (bytes / GROUP_BYTES * GROUP_BLOCKS + rest / BLOCK_BYTES) * BLOCK_BYTES;
}

static bool is_on_the_same_disk(const char *path, const char *folder)
{
    struct stat file;
    struct stat cache;
    return *path && stat(path, &file) == 0 && stat(folder, &cache) == 0 &&
           file.st_dev == cache.st_dev;
}

/* The caller holds the lock. */
static void open_space_quota(sf_block_cache *cache)
{
    if (cache->space_quota)
        return;
    pthread_mutex_lock(&cache->names_lock);
    uint64_t *keys = cache->names ? calloc(cache->count, sizeof *keys) : NULL;
    for (uint32_t i = 0; keys && i < cache->count; i++)
        keys[i] = identify(cache, cache->names[i]).key;
    pthread_mutex_unlock(&cache->names_lock);
    if (keys)
        cache->space_quota =
            sf_space_quota_open(cache->folder, cache->limit_bytes, keys, cache->count);
}

/* Returns -1 if the shard has no entry and gets none. */
static int open_for_writing(lookup *own)
{
    sf_block_cache *cache = own->cache;
    if (own->covered < own->missing.offset + own->missing.bytes) {
        pthread_mutex_lock(&cache->lock);
        open_space_quota(cache);
        if (cache->space_quota && !is_on_the_same_disk(own->path, cache->folder))
            own->write_errno =
                sf_space_quota_reserve(cache->space_quota, own->id.key,
                                       data_at((own->shard_bytes - 1) / BLOCK_BYTES) + BLOCK_BYTES);
        pthread_mutex_unlock(&cache->lock);
    }
    return sf_space_quota_open_entry(cache->folder, own->id.key);
}

/* Whole blocks of a request that lie in one group. A shard's last block may be short. */
typedef struct {
    uint64_t first, count, bytes;
    uint64_t at; /* in the waiter's buffer */
} stretch;

/* Move *part to the range's next stretch, or to its first if *part is zeroed. Returns false after
 * the last. */
static bool next_stretch(const lookup *own, sf_range range, uint64_t covered, stretch *part)
{
    uint64_t end = sf_min(range.offset + range.bytes, covered);
    end -= end == own->shard_bytes ? 0 : end % BLOCK_BYTES;
    uint64_t first = part->count ? part->first + part->count
                                 : sf_round_up(range.offset, BLOCK_BYTES) / BLOCK_BYTES;
    if (first * BLOCK_BYTES >= end)
        return false;
    uint64_t bytes =
        sf_min(end - first * BLOCK_BYTES, (GROUP_BLOCKS - first % GROUP_BLOCKS) * BLOCK_BYTES);
    *part = (stretch){first, sf_round_up(bytes, BLOCK_BYTES) / BLOCK_BYTES, bytes,
                      first * BLOCK_BYTES - own->wanted.offset};
    return true;
}

static uint8_t *allocate_stretch(sf_range range, uint64_t covered)
{
    return covered > range.offset ? malloc(sf_clamp(range.bytes, 1, GROUP_BLOCKS * BLOCK_BYTES))
                                  : NULL;
}

/* The result is never 0, because 0 marks a block that is missing. */
static uint32_t checksum_of(const lookup *own, const stretch *part, uint8_t *data, uint64_t nth)
{
    uint64_t bytes = sf_min(BLOCK_BYTES, part->bytes - nth * BLOCK_BYTES);
    uint32_t sum = crc32_iscsi(data + nth * BLOCK_BYTES, (int)bytes,
                               own->id.seed + (uint32_t)(part->first + nth));
    return sum ? sum : 1;
}

static void look_up(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    int fd = sf_space_quota_open_entry(own->cache->folder, own->id.key);
    own->covered = covered_by(fd);
    uint8_t *copy = allocate_stretch(own->wanted, own->covered);
    /* What is missing lies between the blocks that are found at the start and those at the end. */
    uint64_t head_end = own->wanted.offset;
    uint64_t tail_start = 0;
    uint64_t tail_end = 0;
    for (stretch part = {0}; copy && next_stretch(own, own->wanted, own->covered, &part);) {
        uint32_t sums[GROUP_BLOCKS];
        bool has_any = false;
        bool is_read = sf_fs_read_at(fd, sums, part.count * sizeof *sums, checksum_at(part.first));
        for (uint64_t i = 0; is_read && i < part.count; i++)
            has_any |= sums[i] != 0;
        is_read = has_any && sf_fs_read_at(fd, copy, part.bytes, data_at(part.first)) &&
                  sf_lent_buffer_put(&own->lent, part.at, copy, part.bytes);
        for (uint64_t i = 0; is_read && i < part.count; i++) {
            uint64_t start = (part.first + i) * BLOCK_BYTES;
            if (!sums[i] || sums[i] != checksum_of(own, &part, copy, i))
                continue;
            tail_start = start == tail_end ? tail_start : start;
            tail_end = sf_min(start + BLOCK_BYTES, own->shard_bytes);
            head_end = start == head_end ? tail_end : head_end;
        }
    }
    free(copy);
    sf_fd_close(&fd);
    uint64_t end = own->wanted.offset + own->wanted.bytes;
    own->missing =
        (sf_range){head_end, (tail_end == end ? sf_max(tail_start, head_end) : end) - head_end};
}

/* How long this thread has been ready to run without a CPU, since its previous call. */
static uint64_t take_cpu_wait_us(void)
{
    static _Thread_local uint64_t taken_us;
    char text[80] = ""; /* nanoseconds on a CPU, nanoseconds of waiting for one, time slices */
    int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    const char *second = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    sf_fd_close(&fd);
    uint64_t before_us = taken_us;
    taken_us = second ? strtoull(second, NULL, 10) / 1000 : taken_us;
    return taken_us - before_us;
}

/* Nothing is synced or locked: all writers write the same bytes, and a torn block fails its
 * checksum. */
static void store(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    int fd = sf_lent_buffer_is_taken_back(&own->lent) ? -1 : open_for_writing(own);
    uint64_t covered = covered_by(fd);
    uint8_t *copy = allocate_stretch(own->missing, covered);
    for (stretch part = {0}; copy && next_stretch(own, own->missing, covered, &part) &&
                             sf_lent_buffer_get(&own->lent, part.at, copy, part.bytes);) {
        uint32_t sums[GROUP_BLOCKS];
        for (uint64_t i = 0; i < part.count; i++)
            sums[i] = checksum_of(own, &part, copy, i);
        if (!sf_fs_write_at(fd, copy, part.bytes, data_at(part.first)) ||
            !sf_fs_write_at(fd, sums, part.count * sizeof *sums, checksum_at(part.first))) {
            own->write_errno = errno;
            break;
        }
        own->written_bytes += part.bytes;
    }
    free(copy);
    sf_fd_close(&fd);
    own->cpu_wait_us = take_cpu_wait_us();
}

static void give_up_claim(sf_job *job)
{
    sf_space_quota_close(SF_CONTAINER(job, sf_block_cache, job)->space_quota);
}

static void free_cache(sf_job *job)
{
    sf_block_cache *cache = SF_CONTAINER(job, sf_block_cache, job);
    pthread_mutex_destroy(&cache->names_lock);
    pthread_mutex_destroy(&cache->lock);
    free(cache->folder);
    free(cache);
}

static void release(sf_block_cache *cache)
{
    if (--cache->holders > 0)
        return;
    cache->job = (sf_job){.run = give_up_claim, .done = free_cache};
    sf_thread_pool_submit(sf_pool_cache_thread_pool(cache->pool), &cache->job);
}

static void free_lookup(lookup *own)
{
    sf_link_remove(&own->link);
    release(own->cache);
    free(own);
}

static void finish(sf_request *waiter, uint64_t fetched_bytes)
{
    waiter->shard->tenant->traffic.cached_bytes += waiter->bytes - fetched_bytes;
    sf_request_advance(waiter, waiter->bytes);
    sf_request_finish(waiter, NULL);
}

static void finish_and_free(lookup *own)
{
    sf_request *waiter = own->waiter;
    uint64_t fetched_bytes = own->fetch.bytes;
    free_lookup(own);
    finish(waiter, fetched_bytes);
}

/* Call this after any change of what decides whether the credit is being spent. */
static void update_credit(sf_block_cache *cache)
{
    bool is_spending = !cache->has_slack && !sf_list_empty(&cache->waiting);
    sf_write_credit_update(&cache->credit, sf_now_us(), is_spending);
    uint64_t left_ms = sf_write_credit_left_us(&cache->credit) / 1000;
    if (is_spending)
        sf_timer_start(sf_pool_reactor(cache->pool), &cache->credit_timer,
                       left_ms ? sf_now_ms() + left_ms : 0);
    else
        sf_timer_stop(&cache->credit_timer);
}

/* The job may be stuck in the disk, so it is left to end by itself. */
static void drop_write(sf_request *waiter)
{
    lookup *own = waiter->holder;
    sf_lent_buffer_take_back(&own->lent);
    own->waiter = NULL;
    sf_link_remove(&own->link);
    sf_list_append(&own->cache->dropped, &own->link);
    update_credit(own->cache);
}

/* Drops one write and comes back for the next, since a request's callback may close the cache. */
static void on_credit_timer(sf_timer *timer)
{
    sf_block_cache *cache = SF_CONTAINER(timer, sf_block_cache, credit_timer);
    update_credit(cache);
    if (sf_write_credit_left_us(&cache->credit) >= 1000)
        return;
    const lookup *own = SF_CONTAINER(cache->waiting.next, lookup, link);
    sf_request *waiter = own->waiter;
    cache->trouble.has_lagged = true;
    drop_write(waiter);
    finish(waiter, own->fetch.bytes);
}

static void on_stored(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    sf_block_cache *cache = own->cache;
    if (!cache->trouble.write_errno)
        cache->trouble.write_errno = own->write_errno;
    sf_link_remove(&own->link);
    sf_write_credit_earn(&cache->credit, own->written_bytes, own->cpu_wait_us);
    update_credit(cache);
    if (own->waiter)
        finish_and_free(own);
    else
        free_lookup(own);
}

/* After the credit has run out, writing pauses until the disk has caught up. That also bounds the
 * writes that a stuck disk leaves behind. */
static bool takes_writes(sf_block_cache *cache)
{
    update_credit(cache);
    if (cache->trouble.has_lagged && !sf_list_empty(&cache->dropped))
        return false;
    return cache->has_slack || !sf_list_empty(&cache->waiting) ||
           sf_write_credit_left_us(&cache->credit) >= SF_WRITE_CREDIT_MIN_US;
}

static void on_fetched(sf_request *fetch, const sf_failure *failure)
{
    lookup *own = fetch->owner;
    sf_block_cache *cache = own->cache;
    sf_request *waiter = own->waiter;
    if (failure) {
        free_lookup(own);
        sf_request_finish(waiter, failure);
    } else if (takes_writes(cache)) {
        own->job.run = store;
        own->job.done = on_stored;
        waiter->cancel = drop_write;
        sf_list_append(&cache->waiting, &own->link);
        update_credit(cache);
        sf_thread_pool_submit(sf_pool_cache_thread_pool(cache->pool), &own->job);
    } else {
        finish_and_free(own);
    }
}

static void on_looked_up(sf_job *job)
{
    lookup *own = SF_CONTAINER(job, lookup, job);
    if (!own->waiter) {
        free_lookup(own);
        return;
    }
    own->fetch.offset = own->missing.offset;
    own->fetch.bytes = own->missing.bytes;
    own->fetch.buffer = own->waiter->buffer + (own->missing.offset - own->wanted.offset);
    if (own->fetch.bytes > 0)
        own->next(&own->fetch);
    else
        finish_and_free(own);
}

static void cancel_lookup(sf_request *waiter)
{
    lookup *own = waiter->holder;
    sf_lent_buffer_take_back(&own->lent);
    own->waiter = NULL;
    sf_request_cancel(&own->fetch);
    if (sf_thread_pool_try_cancel(sf_pool_disk_thread_pool(own->cache->pool), &own->job))
        free_lookup(own);
}

void sf_block_cache_read(sf_request *request, sf_reader *next)
{
    const sf_shard *shard = request->shard;
    const char *path = sf_url_is_file(shard->location) ? shard->location : "";
    lookup *own = malloc(sizeof *own + strlen(path) + 1);
    if (!own) {
        next(request);
        return;
    }
    *own = (lookup){
        .job = {.run = look_up, .done = on_looked_up, .deadline_ms = request->deadline_ms},
        .cache = shard->tenant->cache,
        .next = next,
        .waiter = request,
        .fetch = {.shard = request->shard,
                  .deadline_ms = request->deadline_ms,
                  .owner = own,
                  .done = on_fetched},
        .lent = sf_lent_buffer_of(request->buffer),
        .wanted = {request->offset, request->bytes},
        .shard_bytes = shard->bytes,
        .id = identify(shard->tenant->cache, name_of(shard)),
    };
    memcpy(own->path, path, strlen(path) + 1);
    own->cache->holders++;
    request->received = 0;
    request->holder = own;
    request->cancel = cancel_lookup;
    sf_thread_pool_submit(sf_pool_disk_thread_pool(own->cache->pool), &own->job);
}

void sf_block_cache_set_slack(sf_block_cache *cache, bool has_slack)
{
    if (!cache || cache->has_slack == has_slack)
        return;
    cache->has_slack = has_slack;
    update_credit(cache);
}

sf_block_cache_trouble sf_block_cache_get_trouble(const sf_block_cache *cache)
{
    return cache ? cache->trouble : (sf_block_cache_trouble){0};
}

/* A job that finds all its bytes in the cache writes nothing, and still has to claim them. */
static void claim_entries(sf_job *job)
{
    sf_block_cache *cache = SF_CONTAINER(job, sf_block_cache, job);
    pthread_mutex_lock(&cache->lock);
    open_space_quota(cache);
    pthread_mutex_unlock(&cache->lock);
}

static void on_claimed(sf_job *job)
{
    release(SF_CONTAINER(job, sf_block_cache, job));
}

sf_block_cache *sf_block_cache_open(const char *folder, uint64_t limit_bytes,
                                    const sf_shard *shards, uint32_t count)
{
    sf_block_cache *cache = malloc(sizeof *cache);
    char *own = cache ? sf_printed("%s/shards1", folder) : NULL;
    shard_name *names = own ? calloc(count, sizeof *names) : NULL;
    if (!names) {
        free(own);
        free(cache);
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++)
        names[i] = name_of(&shards[i]);
    *cache = (sf_block_cache){
        .folder = own,
        .limit_bytes = limit_bytes,
        .names = names,
        .count = count,
        .run = sf_unique_number(),
        .pool = shards->tenant->pool,
        .job = {.run = claim_entries, .done = on_claimed},
        .holders = 2,
        .credit_timer.fire = on_credit_timer,
    };
    sf_list_init(&cache->waiting);
    sf_list_init(&cache->dropped);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_mutex_init(&cache->names_lock, NULL);
    sf_thread_pool_submit(sf_pool_cache_thread_pool(cache->pool), &cache->job);
    return cache;
}

void sf_block_cache_close(sf_block_cache *cache)
{
    if (!cache)
        return;
    sf_timer_stop(&cache->credit_timer);
    pthread_mutex_lock(&cache->names_lock);
    free(cache->names);
    cache->names = NULL;
    pthread_mutex_unlock(&cache->names_lock);
    release(cache);
}
