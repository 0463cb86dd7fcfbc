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
 * In order 1 with an epoch_size the items go on, and item 6 is the first piece of the next pass. In
 * order 2 every pass is dealt by itself.
 *
 * Code names a lane by its turn, which is its place when pieces are dealt. Only slicing uses the
 * lane's number, which is the turn with its bits reversed.
 *
 * Nothing in sampler/ does I/O, reads a clock or has global state. */
#ifndef SF_SAMPLER_ORDER_H
#define SF_SAMPLER_ORDER_H

#include "sampler/permutation.h"
#include "sampler/sizing.h"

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
    uint64_t window_bytes; /* the usual size of a window of a whole shard */
    uint64_t pieces;
    uint64_t longest_piece_bytes; /* to within a block */
    uint64_t total_bytes;
    uint32_t shards;
    uint64_t *shard_bytes;
    uint64_t *first_piece; /* each shard's first piece, and then the total */

    /* Only where sf_order_has_rounds(). */
    uint32_t window_rounds; /* that a piece lasts, or a window of a whole shard at its usual size */
    bool has_large_samples;
    bool has_unsized_shard; /* a pipe, or an empty file */
    sf_footer_traits footers;
    uint32_t *by_size; /* if pieces are whole shards: the shards, sorted roughly by size */
} sf_order;

/** Cut `shards` > 0 shards into pieces. Copies shard_bytes. Returns false if memory is short,
 * leaving nothing to close. */
bool sf_order_open(sf_order *order, const sf_order_settings *settings, const uint64_t *shard_bytes,
                   uint32_t shards, const sf_data_traits *traits);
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
 * end. In order 1 with an epoch_size, lanes never end and `epoch` is ignored. Where there are
 * rounds, `epoch` is the pass. */
bool sf_order_piece(const sf_order *order, uint64_t epoch, uint32_t turn, uint64_t nth,
                    sf_piece *piece);

/** The piece with this number. Pieces are numbered through the shards in sequence. */
sf_piece sf_order_numbered_piece(const sf_order *order, uint64_t pass, uint64_t number);
/** Where there are rounds and shards are cut: list the numbers of the pieces that are some items of
 * a pass, as sf_spread_sorted() does. */
void sf_order_list_pieces(const sf_order *order, uint64_t pass, sf_spread_list *list);

/** Where there are rounds: how many lanes start in the same round. */
static inline uint32_t sf_order_group_lanes(const sf_order *order)
{
    bool is_cut = order->settings.mode == SF_ORDER_PIECES;
    return is_cut ? order->lanes / order->window_rounds : order->lanes;
}

/** Where there are rounds and pieces are whole shards: the decoded bytes that a shard gives in
 * window_rounds. The rate follows its stored size, so that all shards last about equally long. */
uint64_t sf_order_shard_rate(const sf_order *order, uint32_t shard);
/** In the same case: the least size of the window at `offset` in a shard. */
uint64_t sf_order_window_bytes(const sf_order *order, uint32_t shard, uint64_t offset);

/** The key that shuffles the window of `piece` that starts at window_start. */
uint64_t sf_order_window_key(const sf_order *order, const sf_piece *piece, uint64_t window_start);

/** The index in storage order of the sample that a window of `count` samples delivers `nth`. */
uint64_t sf_order_window_slot(const sf_order *order, uint64_t key, uint64_t count, uint64_t nth);

#endif
