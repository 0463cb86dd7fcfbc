#include "io/cache/aligned_read.h"

/* A range up to this size is read in one request, and copied. Of a longer one only the first and
 * the last block are copied, so that no second buffer of its size is needed. */
#define MAX_COPIED_BYTES (256 * SF_KIB)

enum {
    MAX_PARTS = 3
};

typedef struct {
    sf_request *waiter;
    sf_request parts[MAX_PARTS];
    unsigned part_count, under_way;
    size_t used_bytes;
    uint8_t spare[]; /* for the parts that reach outside the waiter's range */
} aligned_read;

static void cancel(sf_request *waiter)
{
    aligned_read *self = waiter->holder;
    for (unsigned i = 0; i < self->part_count; i++)
        sf_request_cancel(&self->parts[i]);
    free(self);
}

static bool reaches_outside(const sf_request *part, const sf_request *waiter)
{
    return part->offset < waiter->offset ||
           part->offset + part->bytes > waiter->offset + waiter->bytes;
}

static void on_part(sf_request *part, const sf_failure *cause)
{
    aligned_read *self = part->owner;
    sf_request *waiter = self->waiter;
    if (cause) {
        sf_failure failure = *cause;
        cancel(waiter);
        sf_request_finish(waiter, &failure);
        return;
    }
    if (reaches_outside(part, waiter)) {
        uint64_t start = sf_max(part->offset, waiter->offset);
        uint64_t end = sf_min(part->offset + part->bytes, waiter->offset + waiter->bytes);
        memcpy(waiter->buffer + (start - waiter->offset), part->buffer + (start - part->offset),
               end - start);
    }
    if (--self->under_way > 0)
        return;
    free(self);
    sf_request_advance(waiter, waiter->bytes);
    sf_request_finish(waiter, NULL);
}

static void add_part(aligned_read *self, uint64_t start, uint64_t end)
{
    const sf_request *waiter = self->waiter;
    if (start == end)
        return;
    sf_request *part = &self->parts[self->part_count++];
    *part = (sf_request){.shard = waiter->shard,
                         .offset = start,
                         .bytes = end - start,
                         .deadline_ms = waiter->deadline_ms,
                         .owner = self,
                         .done = on_part};
    bool is_copied = reaches_outside(part, waiter);
    part->buffer =
        is_copied ? self->spare + self->used_bytes : waiter->buffer + (start - waiter->offset);
    self->used_bytes += is_copied ? part->bytes : 0;
}

void sf_aligned_read(sf_request *request, sf_reader *next)
{
    const uint64_t block = SF_CACHE_BLOCK_BYTES;
    uint64_t end = request->offset + request->bytes;
    uint64_t outer_start = request->offset - request->offset % block;
    uint64_t outer_end = sf_max(sf_min(sf_round_up(end, block), request->shard->bytes), end);
    bool is_aligned = request->bytes == 0 || (outer_start == request->offset && outer_end == end);
    bool is_short = request->bytes <= MAX_COPIED_BYTES;
    aligned_read *self =
        is_aligned ? NULL : malloc(sizeof *self + (is_short ? outer_end - outer_start : 2 * block));
    if (!self) {
        next(request);
        return;
    }
    *self = (aligned_read){.waiter = request};
    uint64_t inner_start = is_short ? outer_end : sf_round_up(request->offset, block);
    uint64_t inner_end = is_short || outer_end == end ? outer_end : end - end % block;
    add_part(self, outer_start, inner_start);
    add_part(self, inner_start, inner_end);
    add_part(self, inner_end, outer_end);
    self->under_way = self->part_count;
    request->received = 0;
    request->holder = self;
    request->cancel = cancel;
    for (unsigned i = 0; i < self->part_count; i++)
        next(&self->parts[i]);
}
