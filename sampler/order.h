/* Cuts shards into pieces, and deals the pieces to lanes. docs/order.md is the specification.
 *
 * Each pass permutes the pieces, and the permuted list's items are dealt in turn. If six pieces are
 * permuted to 4 0 5 2 1 3, then four lanes read:
 *
 *     turn 0    items 0, 4    pieces 4, 1
 *     turn 1    items 1, 5    pieces 0, 3
 *     turn 2    item 2        piece 5
 *     turn 3    item 3        piece 2
 *
 * With an epoch_size the items go on, and item 6 is the first piece of the next pass.
 *
 * Code names a lane by its turn, which is its place in a round of the weave. Only slicing uses the
 * lane's number, which is the turn with its bits reversed.
 *
 * Nothing in sampler/ does I/O, reads a clock or has global state. */
#ifndef SF_SAMPLER_ORDER_H
#define SF_SAMPLER_ORDER_H

#include <stdbool.h>
#include <stdint.h>

#define SF_LATEST_ORDER 2
#define SF_MAX_LANES 16384
#define SF_MAX_POSITION (UINT64_C(1) << 62)
#define SF_HEAD_SAMPLES 16   /* of the first shard, to judge the size of a sample */
#define SF_WINDOW_SAMPLES 32 /* that a window should hold at least */
#define SF_PIECE_BYTES (UINT64_C(4) << 20)

typedef enum {
    SF_ORDER_PIECES,
    SF_ORDER_SHARDS,
    SF_ORDER_STORAGE,
    SF_ORDER_SAMPLES,
    SF_ORDER_LOOKUP, /* storage order, a sample at a time */
} sf_order_mode;

typedef struct {
    uint64_t seed;
    uint64_t piece_bytes; /* 0: automatic */
    uint64_t epoch_size;  /* 0: an epoch is one pass */
    uint32_t lanes;
    uint32_t mode;       /* an sf_order_mode */
    uint32_t version;    /* of the order: 1 or 2 */
    uint32_t auto_lanes; /* version 2 may fit `lanes` to the data */
} sf_order_settings;

/** Whether lanes are merged by the rounds of version 2. In the other modes, which read one lane or
 * single samples, version 2 is the same as version 1. */
static inline bool sf_order_has_rounds(const sf_order_settings *settings)
{
    return settings->version >= 2 && settings->mode <= SF_ORDER_SHARDS;
}

typedef struct {
    uint64_t pass;
    uint32_t shard;
    uint64_t nth;        /* its index among the shard's pieces */
    uint64_t start, end; /* its cuts, in bytes */
} sf_piece;

/** The order's settings, applied to one dataset. It is read-only once open. */
typedef struct {
    sf_order_settings settings;
    uint32_t lanes;        /* in use: a power of two, at most settings.lanes */
    uint64_t piece_bytes;  /* with the automatic value filled in */
    uint64_t window_bytes; /* the minimum size of a window of a whole shard */
    uint64_t pieces;
    uint64_t longest_piece_bytes; /* to within a block */
    uint64_t total_bytes;
    uint32_t shards;
    uint64_t *shard_bytes;
    uint64_t *first_piece; /* each shard's first piece, and then the total */
} sf_order;

/** Cut `shards` > 0 shards into pieces. sample_bytes is the mean over the dataset's head.
 * Copies shard_bytes. Returns false if memory is short, leaving nothing to close. */
bool sf_order_open(sf_order *order, const sf_order_settings *settings, const uint64_t *shard_bytes,
                   uint32_t shards, uint64_t sample_bytes);
/** Open the order of `count` > 0 pieces of one sample each. It knows nothing about shards, so of
 * the functions below only sf_order_item() and sf_order_close() apply. */
void sf_order_open_samples(sf_order *order, const sf_order_settings *settings, uint64_t count);
void sf_order_close(sf_order *order);

/** The number of the piece that is dealt as `item`. With an epoch_size, `epoch` is ignored. */
uint64_t sf_order_item(const sf_order *order, uint64_t epoch, uint64_t item);

static inline uint64_t sf_order_pieces_of(const sf_order *order, uint32_t shard)
{
    return order->first_piece[shard + 1] - order->first_piece[shard];
}

/** The offset at which a shard's `nth` piece is cut. One past the last gives the shard's size. */
uint64_t sf_order_cut(const sf_order *order, uint32_t shard, uint64_t nth);

/** Find the `nth` piece that the lane at `turn` reads in `epoch`. Returns false past the lane's
 * end. With an epoch_size, lanes never end and `epoch` is ignored. */
bool sf_order_piece(const sf_order *order, uint64_t epoch, uint32_t turn, uint64_t nth,
                    sf_piece *piece);

/** The key that shuffles the window of `piece` that starts at window_start. */
uint64_t sf_order_window_key(const sf_order *order, const sf_piece *piece, uint64_t window_start);

/** The index in storage order of the sample that a window of `count` samples delivers `nth`. */
uint64_t sf_order_window_slot(const sf_order *order, uint64_t key, uint64_t count, uint64_t nth);

#endif
