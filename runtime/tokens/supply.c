#include "runtime/tokens/supply.h"

#include "runtime/tokens/stored_ids.h"

#include <inttypes.h>

enum {
    /* Each pass deals the pieces anew, so a lane meets any one of them about once in so many. */
    BARREN_PASSES = 32
};

typedef struct {
    sf_packer *packer;
    const sf_borrowed *batch;
    const sf_token_supply *supply;
    sf_unpacked unpacked; /* a document is unpacked only if its field or its key is needed */
    sf_stored_ids *ids;   /* by document */
} delivery;

static int unpack(delivery *self, uint32_t row, sf_failure *failure)
{
    return sf_unpack_row(&self->unpacked, row, &self->packer->client->open.stream,
                         &self->batch->connection->arena, &self->batch->descriptors[row], failure);
}

/* Name the document in a failure. Returns 0 if it is to be left out, and otherwise the cause. */
static int reject(delivery *self, uint32_t row, sf_failure *failure)
{
    const sf_stream_spec *stream = &self->packer->client->open.stream;
    sf_failure ignored;
    if (unpack(self, row, &ignored) == 0)
        sf_failure_prefix(failure, "%s, sample '%.200s'",
                          sf_shard_label(stream, self->batch->descriptors[row].shard).text,
                          self->unpacked.text + self->unpacked.samples[row].key);
    if (failure->cause != SF_CAUSE_DATA || !stream->skips_damage)
        return failure->cause;
    self->supply->skipped(self->supply->owner, failure);
    self->ids[row].count = 0;
    return 0;
}

static int find_stored(delivery *self, uint32_t row, sf_failure *failure)
{
    int rc = unpack(self, row, failure);
    if (rc < 0)
        return reject(self, row, failure);
    const sf_unpacked_sample *sample = &self->unpacked.samples[row];
    const char *name = self->supply->fields[sf_dataset_of_shard(&self->packer->client->open.stream,
                                                                sample->descriptor.shard)];
    const sf_unpacked_field *field = sf_unpacked_find(&self->unpacked, sample, name);
    if (!field)
        sf_failure_set(failure, SF_CAUSE_SETTING,
                       "has no field '%.100s'; on_missing_field=\"skip\" leaves such samples out",
                       name);
    else if (sf_stored_ids_find(field, &self->ids[row], failure) < 0)
        sf_failure_prefix(failure, "the field '%.100s'", name);
    else
        return 0;
    return reject(self, row, failure);
}

static int add_document(delivery *self, uint32_t row, sf_token_chunk *chunk, sf_failure *failure)
{
    const sf_packing *packing = &self->packer->packing;
    uint32_t start = chunk->starts[chunk->documents++];
    int32_t *tokens = chunk->tokens + start;
    size_t count = self->ids[row].count;
    chunk->starts[chunk->documents] = start;
    if (!sf_stored_ids_copy(&self->ids[row], tokens)) {
        sf_failure_set(failure, SF_CAUSE_DATA,
                       "it has an id that is negative or above 2,147,483,647");
        return reject(self, row, failure);
    }
    if (count > 0 && packing->eos >= 0 && tokens[count - 1] != packing->eos)
        tokens[count++] = (int32_t)packing->eos;
    if (packing->keeps_whole && count > packing->length) {
        sf_failure_set(failure, SF_CAUSE_DATA,
                       "it has %zu tokens, and with split=False a document must fit into the "
                       "length of %" PRIu32
                       "; shorten it in a transform, or pass on_error=\"skip\"",
                       count, packing->length);
        return reject(self, row, failure);
    }
    chunk->starts[chunk->documents] += (uint32_t)count;
    return 0;
}

/* Lanes never end, so without this check a dataset that has no token would be read for ever. */
static int check_progress(const delivery *self, sf_token_lane *lane, const sf_lane_read *answer,
                          bool has_tokens, sf_failure *failure)
{
    uint64_t pieces =
        lane->source->has_single_samples ? answer->amount : answer->place.nth - lane->to_supply.nth;
    lane->barren_pieces = has_tokens ? 0 : lane->barren_pieces + pieces;
    if (lane->barren_pieces <= BARREN_PASSES * lane->source->pieces)
        return 0;
    const sf_stream_spec *stream = &self->packer->client->open.stream;
    const sf_dataset_spec *dataset =
        &stream->datasets[stream->sources[lane->source - self->packer->sources].dataset];
    return sf_fail(failure, SF_CAUSE_DATA,
                   "%s: the dataset has no token: all of its documents are empty, null or left out",
                   sf_shard_label(stream, dataset->first_shard).text);
}

static int supply_lane(delivery *self, const sf_lane_read *answer, uint32_t first,
                       sf_failure *failure)
{
    sf_token_lane *lane = &self->packer->lanes[self->packer->lane_by_name[answer->lane]];
    uint64_t tokens = answer->amount; /* Each may get an eos. */
    uint64_t bytes = 0;
    for (uint32_t row = first; row < first + answer->amount; row++) {
        tokens += self->ids[row].count;
        bytes += self->batch->descriptors[row].bytes;
    }
    if (tokens > UINT32_MAX)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "a document has more than the limit of 4 billion tokens");
    sf_token_chunk *chunk = sf_token_chunk_new(lane->to_supply, answer->amount, tokens);
    int rc = chunk ? 0 : sf_fail_memory(failure);
    for (uint32_t row = first; rc == 0 && row < first + answer->amount; row++)
        rc = add_document(self, row, chunk, failure);
    tokens = rc == 0 ? chunk->starts[chunk->documents] : 0;
    if (rc == 0)
        rc = check_progress(self, lane, answer, tokens > 0, failure);
    if (rc != 0 || answer->amount == 0)
        free(chunk);
    else
        sf_lane_tokens_append(&lane->tokens, chunk);
    lane->to_supply = answer->place;
    lane->borrowed_bytes -= bytes;
    lane->source->seen_tokens += tokens;
    lane->source->seen_bytes += bytes;
    lane->source->seen_documents += answer->amount;
    return rc;
}

int sf_packer_supply(sf_packer *packer, const sf_borrowed *batch, const sf_token_supply *supply,
                     sf_failure *failure)
{
    delivery self = {packer, batch, supply,
                     .ids = calloc((size_t)batch->count + 1, sizeof *self.ids)};
    int rc = self.ids && (batch->count == 0 || sf_unpacked_make_rows(&self.unpacked, batch->count))
                 ? 0
                 : sf_fail_memory(failure);
    size_t start = 0;
    for (uint32_t row = 0; rc == 0 && row < batch->count; row++) {
        self.ids[row] = supply->fields
                            ? sf_stored_ids_of_int32(NULL, 0)
                            : sf_stored_ids_of_int32(supply->ids + start, supply->lengths[row]);
        start += self.ids[row].count;
        rc = supply->fields ? find_stored(&self, row, failure) : 0;
    }
    sf_slot *slot = sf_borrowed_slot(batch);
    const sf_lane_read *answers = (void *)sf_slot_cursors(&batch->connection->ring, slot);
    for (uint32_t i = 0, first = 0; rc == 0 && i < slot->cursor_count; first += answers[i++].amount)
        rc = supply_lane(&self, &answers[i], first, failure);
    sf_unpacked_free(&self.unpacked);
    free(self.ids);
    return rc;
}
