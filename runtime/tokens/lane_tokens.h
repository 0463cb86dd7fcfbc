/* One lane's documents as tokens, and cutting sequences from them. docs/tokens.md is the
 * specification. */
#ifndef SF_RUNTIME_TOKENS_LANE_TOKENS_H
#define SF_RUNTIME_TOKENS_LANE_TOKENS_H

#include "runtime/ipc/lane_read.h"

#define SF_IGNORED_LABEL (-100)

typedef struct {
    uint32_t length;
    bool keeps_whole;  /* no document is split, and the rest of a sequence is padded */
    int64_t eos;       /* ends each document, and pads; or -1 */
    uint64_t *scratch; /* if keeps_whole: for sf_fit_choose() */
} sf_packing;

/** Where a sequence goes. With NULL pointers it is passed over. */
typedef struct {
    int64_t *ids, *labels, *positions;
} sf_sequence_row;

/** Consecutive documents of a window. It is a single block. */
typedef struct sf_token_chunk {
    struct sf_token_chunk *next;
    sf_lane_place place; /* of the first */
    uint32_t documents;
    int32_t *tokens;
    uint32_t starts[]; /* of each document in `tokens`, and then their end */
} sf_token_chunk;

/** All zero is a lane at its beginning. */
typedef struct {
    sf_token_chunk *first, *last;
    uint32_t document; /* in `first`: the oldest that is not used up, or the last one used */
    /* That document's tokens that are used. With keeps_whole, a bit for it and for each of the next
     * documents that have tokens, which is set if that is used. */
    uint64_t used;
    uint64_t sequences; /* that are finished */
    uint32_t filled;    /* tokens of the next one */
    uint64_t tokens;    /* about how many are left */
} sf_lane_tokens;

/** Returns an empty chunk with room for so much, or NULL. */
sf_token_chunk *sf_token_chunk_new(sf_lane_place place, uint32_t documents, size_t tokens);
/** The lane takes over the chunk. */
void sf_lane_tokens_append(sf_lane_tokens *lane, sf_token_chunk *chunk);
void sf_lane_tokens_clear(sf_lane_tokens *lane);

/** Go on with the next sequence. Returns false if it needs further documents; then call this again
 * with the same row. */
bool sf_lane_tokens_cut(sf_lane_tokens *lane, const sf_packing *packing, sf_sequence_row row);
/** Fill a row from `from` on with padding. */
void sf_sequence_pad(const sf_packing *packing, sf_sequence_row row, uint32_t from);

/** Write the two cursors of a lane that has just finished a sequence. Their `turn` is left alone.
 */
void sf_lane_tokens_save(const sf_lane_tokens *lane, sf_lane_cursor cursors[2]);
/** Make an empty lane go on from its cursors. Returns the place of the first document that it
 * needs. */
sf_lane_place sf_lane_tokens_load(sf_lane_tokens *lane, const sf_lane_cursor cursors[2]);

#endif
