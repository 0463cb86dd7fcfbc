#include "runtime/tokens/lane_tokens.h"

#include "sampler/tokens/fit.h"

#include <stdlib.h>

sf_token_chunk *sf_token_chunk_new(sf_lane_place place, uint32_t documents, size_t tokens)
{
    sf_token_chunk *chunk =
        malloc(sizeof *chunk + ((size_t)documents + 1 + tokens) * sizeof(uint32_t));
    if (!chunk)
        return NULL;
    *chunk = (sf_token_chunk){.place = place, .tokens = (int32_t *)(chunk->starts + documents + 1)};
    chunk->starts[0] = 0;
    return chunk;
}

void sf_lane_tokens_append(sf_lane_tokens *lane, sf_token_chunk *chunk)
{
    *(lane->first ? &lane->last->next : &lane->first) = chunk;
    lane->last = chunk;
    lane->tokens += chunk->starts[chunk->documents];
}

static void drop_first_chunk(sf_lane_tokens *lane)
{
    sf_token_chunk *chunk = lane->first;
    lane->first = chunk->next;
    lane->document = 0;
    free(chunk);
}

void sf_lane_tokens_clear(sf_lane_tokens *lane)
{
    while (lane->first)
        drop_first_chunk(lane);
    *lane = (sf_lane_tokens){0};
}

static uint32_t length_of(const sf_token_chunk *chunk, uint32_t document)
{
    return chunk->starts[document + 1] - chunk->starts[document];
}

/* Returns whether the lane is at a document. */
static bool find_document(sf_lane_tokens *lane)
{
    while (lane->first && lane->document == lane->first->documents)
        drop_first_chunk(lane);
    return lane->first != NULL;
}

static void put(sf_lane_tokens *lane, sf_sequence_row row, const int32_t *tokens, uint32_t count)
{
    if (row.ids) {
        int64_t *restrict ids = row.ids + lane->filled;
        int64_t *restrict labels = row.labels + lane->filled;
        int64_t *restrict positions = row.positions + lane->filled;
        for (size_t i = 0; i < count; i++) {
            ids[i] = labels[i] = tokens[i];
            positions[i] = (int64_t)i;
        }
        *labels = SF_IGNORED_LABEL;
    }
    lane->filled += count;
    lane->tokens -= count;
}

void sf_sequence_pad(const sf_packing *packing, sf_sequence_row row, uint32_t from)
{
    for (uint32_t i = from; row.ids && i < packing->length; i++) {
        row.ids[i] = packing->eos < 0 ? 0 : packing->eos;
        row.labels[i] = SF_IGNORED_LABEL;
        row.positions[i] = i - from;
    }
}

static bool cut_anywhere(sf_lane_tokens *lane, const sf_packing *packing, sf_sequence_row row)
{
    while (lane->filled < packing->length) {
        if (!find_document(lane))
            return false;
        const sf_token_chunk *chunk = lane->first;
        uint32_t length = length_of(chunk, lane->document);
        if (lane->used >= length) {
            lane->document++;
            lane->used = 0;
            continue;
        }
        uint32_t count = (uint32_t)sf_min(length - lane->used, packing->length - lane->filled);
        put(lane, row, chunk->tokens + chunk->starts[lane->document] + lane->used, count);
        lane->used += count;
    }
    return true;
}

/* The next documents that have tokens. One that is used has the length 0. */
typedef struct {
    const int32_t *tokens[SF_FIT_DOCUMENTS];
    uint32_t lengths[SF_FIT_DOCUMENTS];
    uint64_t total;
} candidates;

static bool list_candidates(const sf_lane_tokens *lane, candidates *out)
{
    uint32_t count = 0;
    out->total = 0;
    for (const sf_token_chunk *chunk = lane->first; chunk; chunk = chunk->next) {
        for (uint32_t i = chunk == lane->first ? lane->document : 0; i < chunk->documents; i++) {
            if (length_of(chunk, i) == 0)
                continue;
            out->tokens[count] = chunk->tokens + chunk->starts[i];
            out->total += out->lengths[count] = lane->used >> count & 1 ? 0 : length_of(chunk, i);
            if (++count == SF_FIT_DOCUMENTS)
                return true;
        }
    }
    return false;
}

static void take(sf_lane_tokens *lane, sf_sequence_row row, const candidates *list, uint32_t chosen)
{
    for (uint32_t i = 0; i < SF_FIT_DOCUMENTS; i++) {
        if (chosen >> i & 1 && list->lengths[i] > 0)
            put(lane, row, list->tokens[i], list->lengths[i]);
    }
    lane->used |= chosen;
    while (find_document(lane) && (lane->used & 1 || length_of(lane->first, lane->document) == 0))
        lane->used >>= length_of(lane->first, lane->document++) > 0;
}

static bool cut_between_documents(sf_lane_tokens *lane, const sf_packing *packing,
                                  sf_sequence_row row)
{
    candidates list;
    for (;;) {
        if (!list_candidates(lane, &list))
            return false;
        if (list.total > packing->length - lane->filled)
            break;
        take(lane, row, &list, UINT32_MAX);
    }
    /* The oldest comes first if it fits, or it could be left behind for ever. */
    uint32_t room = packing->length - lane->filled;
    uint32_t oldest = list.lengths[0];
    bool takes_oldest = oldest <= room;
    list.lengths[0] = 0;
    uint32_t chosen =
        sf_fit_choose(list.lengths, takes_oldest ? room - oldest : room, packing->scratch);
    list.lengths[0] = oldest;
    take(lane, row, &list, chosen | takes_oldest);
    sf_sequence_pad(packing, row, lane->filled);
    return true;
}

bool sf_lane_tokens_cut(sf_lane_tokens *lane, const sf_packing *packing, sf_sequence_row row)
{
    if (!(packing->keeps_whole ? cut_between_documents : cut_anywhere)(lane, packing, row))
        return false;
    lane->sequences++;
    lane->filled = 0;
    return true;
}

/* Both have the same `before`, so a merge of states takes them together. */
void sf_lane_tokens_save(const sf_lane_tokens *lane, sf_lane_cursor cursors[2])
{
    const sf_lane_place *place = &lane->first->place;
    cursors[0] =
        (sf_lane_cursor){cursors[0].turn, place->nth, place->offset, lane->sequences, place->frame};
    cursors[1] = (sf_lane_cursor){.turn = cursors[1].turn,
                                  .nth = place->index + lane->document,
                                  .offset = lane->used,
                                  .before = lane->sequences};
}

sf_lane_place sf_lane_tokens_load(sf_lane_tokens *lane, const sf_lane_cursor cursors[2])
{
    if (cursors[0].before == 0 || cursors[0].before != cursors[1].before)
        return (sf_lane_place){0};
    lane->sequences = cursors[0].before;
    lane->used = cursors[1].offset;
    return (sf_lane_place){cursors[0].nth, cursors[0].offset, cursors[1].nth, cursors[0].frame};
}
