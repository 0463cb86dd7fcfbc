/* Pieces, and which of them each lane reads. docs/order.md is the specification.
 *
 * Code names a lane by its turn: its place in the weave's visiting order. The lane's number,
 * which only slicing uses, is the turn with its bits reversed. */
#ifndef SF_SAMPLER_ORDER_H
#define SF_SAMPLER_ORDER_H

#include <stdbool.h>
#include <stdint.h>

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
    uint32_t mode; /* an sf_order_mode */
} sf_order_settings;

typedef struct {
    uint64_t pass;
    uint32_t shard;
    uint64_t nth;        /* of the shard's pieces */
    uint64_t start, end; /* its cuts, in bytes */
} sf_piece;

/** Settings applied to one dataset. Read-only once open. */
typedef struct {
    sf_order_settings settings;
    uint32_t lanes;        /* in use: a power of two, at most settings.lanes */
    uint64_t piece_bytes;  /* with the automatic value filled in */
    uint64_t window_bytes; /* least bytes of a window of a whole shard */
    uint64_t pieces;
    uint64_t longest_piece_bytes; /* to within a block */
    uint64_t total_bytes;
    uint32_t shards;
    uint64_t *shard_bytes;
    uint64_t *first_piece; /* of each shard, then the total */
} sf_order;

/** Cut `shards` > 0 shards into pieces. sample_bytes is the mean over the dataset's head.
 * Copies shard_bytes. Returns false if memory is short, leaving nothing to close. */
bool sf_order_open(sf_order *order, const sf_order_settings *settings, const uint64_t *shard_bytes,
                   uint32_t shards, uint64_t sample_bytes);
/** The order of `count` > 0 pieces of one sample each. It knows nothing of shards. */
void sf_order_open_samples(sf_order *order, const sf_order_settings *settings, uint64_t count);
void sf_order_close(sf_order *order);

/** Which piece is `item` of the lanes' items. With an epoch_size, `epoch` is ignored. */
uint64_t sf_order_item(const sf_order *order, uint64_t epoch, uint64_t item);

static inline uint64_t sf_order_pieces_of(const sf_order *order, uint32_t shard)
{
    return order->first_piece[shard + 1] - order->first_piece[shard];
}

/** Where a shard's `nth` piece is cut. One past the last gives the shard's size. */
uint64_t sf_order_cut(const sf_order *order, uint32_t shard, uint64_t nth);

/** The piece that the lane at `turn` reads as its `nth` in `epoch`; false past the lane's end.
 * With an epoch_size, lanes never end and `epoch` is ignored. */
bool sf_order_piece(const sf_order *order, uint64_t epoch, uint32_t turn, uint64_t nth,
                    sf_piece *piece);

/** The key that shuffles the window of `piece` that starts at window_start. */
uint64_t sf_order_window_key(const sf_order *order, const sf_piece *piece, uint64_t window_start);

/** Which of a window's `count` samples, in storage order, is delivered as its `nth`. */
uint64_t sf_order_window_slot(const sf_order *order, uint64_t key, uint64_t count, uint64_t nth);

#endif
