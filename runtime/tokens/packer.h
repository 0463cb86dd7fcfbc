/* Packs a rank's sequences. It works out which lanes its next steps take from, borrows their
 * documents from the server, is given those as tokens, and cuts the batches:
 *
 *     go ─► borrow ─► (the caller tokenises) ─► supply, in the same order ─► fill
 *
 * One thread at a time may use a packer and its client. */
#ifndef SF_RUNTIME_TOKENS_PACKER_H
#define SF_RUNTIME_TOKENS_PACKER_H

#include "runtime/client/client.h"
#include "runtime/tokens/lane_tokens.h"
#include "sampler/tokens/weave.h"

typedef struct {
    uint64_t pieces;
    bool has_single_samples;
    uint64_t seen_tokens, seen_bytes, seen_documents; /* for estimates */
} sf_token_source;

typedef struct {
    sf_token_source *source;
    uint32_t name;
    sf_lane_tokens tokens;
    bool is_placed;          /* its cursors have been looked at since the latest go */
    sf_lane_place to_read;   /* after the documents that are borrowed */
    sf_lane_place to_supply; /* after those that are supplied */
    uint64_t borrowed_bytes; /* between those two */
    uint64_t barren_pieces;  /* since its latest token */

    /* For choosing what to read. */
    uint64_t wanted; /* the sequences up to the last that a planned step takes */
    uint64_t visit;  /* the latest pass over the picks that has met it */
    bool is_known_to_server, is_blocked;
} sf_token_lane;

typedef struct {
    uint32_t rows, picks;
    uint64_t end_position; /* in its epoch */
    bool is_last;
} sf_token_step;

typedef struct {
    /* The caller sets these, and leaves the rest zero. */
    sf_client *client;
    sf_packing packing;    /* its length and scratch space are filled in */
    uint64_t ahead_tokens; /* how far to plan ahead */
    uint64_t task_tokens;  /* about how many to borrow at once */

    sf_schedule schedule;
    sf_token_weave weave;
    sf_token_source *sources;
    sf_token_lane *lanes; /* as the weave numbers them; NULL until the server has described them */
    uint32_t *lane_by_name;
    uint32_t lane_count;

    sf_resume_point *point; /* after the batches that are filled */
    uint64_t planned_epoch;
    sf_token_step *steps; /* that are planned, and not filled yet */
    sf_sequence_pick *picks;
    size_t step_count, step_capacity, pick_count, pick_capacity;
    uint32_t filled_picks; /* of the first step */

    sf_lane_read *reads;
    bool is_asking;
    uint64_t visit;
    uint64_t skipped; /* documents, since the caller last cleared this */
} sf_packer;

void sf_packer_close(sf_packer *packer);

/** Forget all documents, and go on from the client's point. The first call waits for the server.
 * Returns 0, SF_CLIENT_TIMEOUT or a negative cause. */
int sf_packer_go(sf_packer *packer, uint32_t timeout_ms, sf_failure *failure);
/** The tokens that the lanes of the planned steps must pass over, for lack of later cursors. */
uint64_t sf_packer_backlog(sf_packer *packer);

/** Borrow the documents that are needed soonest. Returns 0, SF_CLIENT_END if there is no need for
 * any, SF_CLIENT_TIMEOUT or a negative cause. */
int sf_packer_borrow(sf_packer *packer, uint32_t timeout_ms, sf_borrowed *batch,
                     sf_failure *failure);

/** The rows of the next batch, which are 0 if the epoch has none left. */
static inline uint32_t sf_packer_rows(const sf_packer *packer)
{
    return packer->steps->rows;
}

/** Go on with the next batch, whose first row is `out`. Returns 1 once it is whole and `point` has
 * moved past it, 0 if it needs more documents and then the same `out`, or a negative cause. */
int sf_packer_fill(sf_packer *packer, sf_sequence_row out, sf_failure *failure);

#endif
