#include "io/shard/fingerprinter.h"

#include "io/cache/block_cache.h"
#include "io/shard/hold.h"
#include "io/shard/layer.h"
#include "io/shard/stored_reader.h"

#include <stdlib.h>

/* The head reaches past the headers of the first member, which regenerated shards may share. The
 * tail reaches past the 10.5 KiB of zeros that may end a tar with the usual record size. */
#define HEAD_BYTES (4 * SF_KIB)
#define MIDDLE_BYTES (4 * SF_KIB)
#define TAIL_BYTES (12 * SF_KIB)

enum {
    END_BLOCK = SF_FINGERPRINT_PLACES, /* the read at members_end, unless the tail covers that */
    READS,
};

struct sf_fingerprinter {
    sf_fingerprinter_plan plan;
    sf_request reads[READS];
    unsigned under_way;
    sf_timer timer; /* for an empty shard, which needs no read */
    size_t used_bytes;
    uint8_t buffer[HEAD_BYTES + MIDDLE_BYTES + TAIL_BYTES + SF_MAX_NEXT_HEADER_BYTES];
};

/* Places start at whole blocks, since the block cache keeps only those. */
uint64_t sf_fingerprint_offset(sf_fingerprint_place place, uint64_t shard_bytes)
{
    if (place == SF_FINGERPRINT_MIDDLE)
        return shard_bytes / 2 / SF_CACHE_BLOCK_BYTES * SF_CACHE_BLOCK_BYTES;
    if (place == SF_FINGERPRINT_TAIL)
        return sf_round_up(shard_bytes - sf_min(shard_bytes, TAIL_BYTES), SF_CACHE_BLOCK_BYTES);
    return 0;
}

static uint32_t hash_of(const sf_request *read)
{
    if (read->received == 0 || memcmp(read->buffer, read->buffer + 1, read->received - 1) == 0)
        return 0;
    uint64_t hash = sf_hash_bytes(SF_HASH_START, (const char *)read->buffer, read->received);
    return (uint32_t)(hash >> 32 ^ hash) | 1;
}

static bool has_header_at(const sf_request *read, uint64_t offset)
{
    if (read->received == 0)
        return false;
    sf_view view = {read->buffer, read->offset, read->received};
    return offset > 0 && sf_shard_format(read->shard)->has_header_at(&view, offset);
}

void sf_fingerprinter_cancel(sf_fingerprinter *fingerprinter)
{
    if (!fingerprinter)
        return;
    for (size_t i = 0; i < READS; i++)
        sf_request_cancel(&fingerprinter->reads[i]);
    sf_timer_stop(&fingerprinter->timer);
    sf_shard_release(fingerprinter->plan.shard);
    free(fingerprinter);
}

static void succeed(sf_fingerprinter *self)
{
    sf_fingerprinter_plan plan = self->plan;
    sf_fingerprinter_result result = {0};
    for (size_t i = 0; i < SF_FINGERPRINT_PLACES; i++)
        result.fingerprint.hashes[i] = hash_of(&self->reads[i]);
    for (size_t i = 0; i < READS; i++)
        result.has_further_member |= has_header_at(&self->reads[i], plan.members_end);
    /* This saves a listed shard's first read a round trip. */
    const sf_request *head = &self->reads[SF_FINGERPRINT_HEAD];
    if (plan.shard->pinned && !plan.shard->is_sniffed && head->received > 0)
        sf_shard_sniff(plan.shard, head->buffer, head->received);
    sf_fingerprinter_cancel(self);
    plan.done(plan.owner, &result, NULL);
}

static void on_read(sf_request *read, const sf_failure *cause)
{
    sf_fingerprinter *self = read->owner;
    if (cause) {
        sf_fingerprinter_plan plan = self->plan;
        sf_failure failure = *cause;
        sf_fingerprinter_cancel(self);
        plan.done(plan.owner, NULL, &failure);
    } else if (--self->under_way == 0) {
        succeed(self);
    }
}

static void on_nothing_to_read(sf_timer *timer)
{
    succeed(SF_CONTAINER(timer, sf_fingerprinter, timer));
}

static void start_read(sf_fingerprinter *self, size_t nth, uint64_t offset, uint64_t bytes)
{
    sf_shard *shard = self->plan.shard;
    if (shard->pinned)
        bytes = sf_min(bytes, shard->bytes - sf_min(offset, shard->bytes));
    if (bytes == 0)
        return;
    self->reads[nth] = (sf_request){
        .shard = shard,
        .offset = offset,
        .bytes = bytes,
        .buffer = self->buffer + self->used_bytes,
        .deadline_ms = self->plan.deadline_ms,
        .owner = self,
        .done = on_read,
    };
    self->used_bytes += bytes;
    self->under_way++;
    bool avoids_spool = self->plan.head_only && shard->pinned && !shard->spools.stored;
    (avoids_spool ? sf_request_submit : sf_stored_read)(&self->reads[nth]);
}

sf_fingerprinter *sf_fingerprinter_start(const sf_fingerprinter_plan *plan)
{
    static const uint64_t lengths[] = {HEAD_BYTES, MIDDLE_BYTES, TAIL_BYTES};
    sf_fingerprinter *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    sf_shard *shard = plan->shard;
    self->plan = *plan;
    sf_shard_hold(shard);
    size_t places = plan->head_only || !shard->pinned ? 1 : SF_FINGERPRINT_PLACES;
    for (sf_fingerprint_place place = 0; place < places; place++)
        start_read(self, place, sf_fingerprint_offset(place, shard->bytes), lengths[place]);
    bool is_in_tail = shard->pinned &&
                      plan->members_end >= sf_fingerprint_offset(SF_FINGERPRINT_TAIL, shard->bytes);
    if (plan->members_end && !plan->head_only && !is_in_tail)
        start_read(self, END_BLOCK, plan->members_end, sf_shard_format(shard)->next_header_bytes);
    self->timer.fire = on_nothing_to_read;
    if (self->under_way == 0)
        sf_timer_start(sf_pool_reactor(shard->tenant->pool), &self->timer, 0);
    return self;
}
