#include "io/parquet/range_reads.h"

#include "io/cache/block_cache.h"
#include "io/shard/layer.h"
#include "io/shard/stored_reader.h"

/* A gap this small costs less than a request's headers. */
#define FREE_GAP_BYTES SF_KIB
#define MAX_GAP_BYTES (64 * SF_KIB)
/* A large range is shared among connections. */
#define REQUEST_BYTES (8 * SF_MIB)

enum {
    GAP_ALLOWANCE = 64 /* Larger gaps may add one byte to so many that are wanted. */
};

static void cancel_requests(sf_range_reads *reads)
{
    for (size_t i = 0; i < reads->request_count; i++)
        sf_request_cancel(&reads->requests[i]);
    free(reads->requests);
    reads->requests = NULL;
    reads->request_count = reads->under_way = 0;
}

void sf_range_reads_clear(sf_range_reads *reads)
{
    cancel_requests(reads);
    sf_heap_buffer_release(&reads->buffer);
    free(reads->views);
    reads->views = NULL;
    reads->view_count = 0;
}

static int compare_offsets(const void *a, const void *b)
{
    uint64_t first = ((const sf_range *)a)->offset;
    uint64_t second = ((const sf_range *)b)->offset;
    return (first > second) - (first < second);
}

/* Join the ranges that lie close together into views without data. Returns how many there are. */
static size_t join(const sf_shard *shard, sf_range *ranges, size_t count, sf_view *views)
{
    qsort(ranges, count, sizeof *ranges, compare_offsets);
    uint64_t allowance = 0;
    for (size_t i = 0; i < count; i++)
        allowance += ranges[i].bytes / GAP_ALLOWANCE;
    size_t joined = 0;
    for (size_t i = 0; i < count; i++) {
        sf_range range =
            shard->tenant->cache ? sf_block_cache_widen(ranges[i], shard->bytes) : ranges[i];
        sf_view *last = joined ? &views[joined - 1] : NULL;
        uint64_t gap = last ? range.offset - sf_min(range.offset, last->offset + last->bytes) : 0;
        if (!last || gap > sf_clamp(allowance, FREE_GAP_BYTES, MAX_GAP_BYTES)) {
            views[joined++] = (sf_view){NULL, range.offset, range.bytes};
            continue;
        }
        allowance -= sf_min(gap, allowance);
        last->bytes = sf_max(last->bytes, range.offset + range.bytes - last->offset);
    }
    return joined;
}

static void on_read(sf_request *request, const sf_failure *cause)
{
    sf_range_reads *reads = request->owner;
    if (!cause && --reads->under_way > 0)
        return;
    sf_failure failure = cause ? *cause : (sf_failure){0};
    cancel_requests(reads);
    reads->done(reads->owner, cause ? &failure : NULL);
}

static uint64_t request_count_of(uint64_t bytes)
{
    return sf_max((bytes + REQUEST_BYTES / 2) / REQUEST_BYTES, 1);
}

static void add_requests(sf_range_reads *reads, sf_range range, uint8_t *buffer)
{
    uint64_t count = request_count_of(range.bytes);
    uint64_t each = sf_round_up((range.bytes + count - 1) / count, SF_CACHE_BLOCK_BYTES);
    for (uint64_t from = 0; from < range.bytes; from += each) {
        sf_request *request = &reads->requests[reads->request_count++];
        *request = (sf_request){.shard = reads->shard,
                                .offset = range.offset + from,
                                .bytes = sf_min(each, range.bytes - from),
                                .deadline_ms = reads->deadline_ms,
                                .owner = reads,
                                .done = on_read};
        request->buffer = buffer + from;
    }
}

/* Copy what the earlier reads have of a view's start, but never all of it, since a request has to
 * call back. Returns how much that is. */
static uint64_t carry_over(const sf_range_reads *earlier, const sf_view *view, uint8_t *buffer)
{
    const sf_view *old = earlier->views;
    if (earlier->view_count != 1 || !sf_view_holds(old, view->offset, 1))
        return 0;
    uint64_t bytes = sf_min(old->offset + old->bytes - view->offset, view->bytes - 1);
    memcpy(buffer, old->data + (view->offset - old->offset), bytes);
    return bytes;
}

static bool prepare(sf_range_reads *reads, const sf_range_reads *earlier, sf_range *ranges,
                    size_t count)
{
    reads->views = calloc(count, sizeof *reads->views);
    if (!reads->views)
        return false;
    reads->view_count = join(reads->shard, ranges, count, reads->views);
    uint64_t bytes = 0;
    uint64_t requests = 0;
    for (size_t i = 0; i < reads->view_count; i++) {
        bytes += reads->views[i].bytes;
        requests += request_count_of(reads->views[i].bytes);
    }
    reads->requests = calloc(sf_max(requests, 1), sizeof *reads->requests);
    if (!reads->requests || !sf_heap_buffer_fit(&reads->buffer, bytes))
        return false;
    uint8_t *at = reads->buffer.data;
    for (sf_view *view = reads->views; view < reads->views + reads->view_count; view++) {
        uint64_t known = count == 1 ? carry_over(earlier, view, at) : 0;
        add_requests(reads, (sf_range){view->offset + known, view->bytes - known}, at + known);
        view->data = at;
        at += view->bytes;
    }
    return true;
}

bool sf_range_reads_start(sf_range_reads *reads, sf_range *ranges, size_t count)
{
    sf_range_reads earlier = *reads;
    *reads = (sf_range_reads){.shard = earlier.shard,
                              .deadline_ms = earlier.deadline_ms,
                              .done = earlier.done,
                              .owner = earlier.owner};
    bool is_prepared = prepare(reads, &earlier, ranges, count);
    sf_range_reads_clear(&earlier);
    if (!is_prepared) {
        sf_range_reads_clear(reads);
        return false;
    }
    reads->under_way = reads->request_count;
    for (size_t i = 0; i < reads->request_count; i++)
        sf_stored_read(&reads->requests[i]);
    return true;
}

sf_view sf_range_reads_view(const sf_range_reads *reads, sf_range range)
{
    size_t after = 0;
    for (size_t high = reads->view_count; after < high;) {
        size_t middle = after + (high - after) / 2;
        if (reads->views[middle].offset <= range.offset)
            after = middle + 1;
        else
            high = middle;
    }
    const sf_view *view = after ? &reads->views[after - 1] : NULL;
    if (!view || range.bytes == 0 || !sf_view_holds(view, range.offset, range.bytes))
        return (sf_view){0};
    return (sf_view){view->data + (range.offset - view->offset), range.offset, range.bytes};
}
