#include "sampler/order.h"

#include "sampler/binary_search.h"
#include "sampler/permutation.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 512,
    /* With one piece a lane, the same places of the dataset would be mixed all through an epoch. */
    PIECES_A_LANE = 16,
};

__extension__ typedef unsigned __int128 uint128;

static uint64_t divide_up(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t choose_piece_bytes(const sf_order *order, uint64_t sample_bytes)
{
    if (order->settings.piece_bytes)
        return order->settings.piece_bytes;
    if (order->settings.mode != SF_ORDER_PIECES)
        return SF_PIECE_BYTES;
    uint64_t per_lane = order->total_bytes / order->settings.lanes;
    uint64_t min_bytes = SF_WINDOW_SAMPLES * sample_bytes;
    /* Smaller pieces mix better, but each one's scan reads about two samples of the next. So pieces
     * shrink for the sake of mixing only down to twice the minimum. */
    uint64_t mixing_bytes = larger(per_lane / PIECES_A_LANE, 2 * min_bytes);
    return larger(smaller(smaller(SF_PIECE_BYTES, per_lane), mixing_bytes), min_bytes);
}

static bool is_shuffled(const sf_order *order)
{
    return order->settings.mode != SF_ORDER_STORAGE && order->settings.mode != SF_ORDER_LOOKUP;
}

static uint32_t choose_lanes(const sf_order *order)
{
    uint32_t lanes = is_shuffled(order) ? order->settings.lanes : 1;
    if (order->settings.epoch_size) {
        while (lanes > order->pieces)
            lanes /= 2;
    } else {
        /* Dropping lanes that are dealt nothing leaves the order as it is. */
        while (lanes / 2 >= order->pieces)
            lanes /= 2;
    }
    return lanes;
}

bool sf_order_open(sf_order *order, const sf_order_settings *settings, const uint64_t *shard_bytes,
                   uint32_t shards, uint64_t sample_bytes)
{
    assert(shards > 0 && sample_bytes > 0 && settings->lanes > 0);
    uint64_t *tables = malloc((2 * (size_t)shards + 1) * sizeof *tables);
    if (!tables)
        return false;
    *order = (sf_order){
        .settings = *settings,
        .shards = shards,
        .shard_bytes = tables,
        .first_piece = tables + shards,
    };
    memcpy(order->shard_bytes, shard_bytes, shards * sizeof *shard_bytes);
    for (uint32_t shard = 0; shard < shards; shard++)
        order->total_bytes += shard_bytes[shard];

    order->piece_bytes = choose_piece_bytes(order, sample_bytes);
    for (uint32_t shard = 0; shard < shards; shard++) {
        bool cut = settings->mode == SF_ORDER_PIECES && shard_bytes[shard] > 0;
        order->first_piece[shard] = order->pieces;
        uint64_t pieces = cut ? divide_up(shard_bytes[shard], order->piece_bytes) : 1;
        order->pieces += pieces;
        if (shard_bytes[shard] / pieces > order->longest_piece_bytes)
            order->longest_piece_bytes = shard_bytes[shard] / pieces;
    }
    order->first_piece[shards] = order->pieces;

    order->lanes = choose_lanes(order);
    uint64_t busy_lanes = order->lanes < order->pieces ? order->lanes : order->pieces;
    assert(busy_lanes > 0);
    order->window_bytes = order->piece_bytes * settings->lanes / busy_lanes;
    return true;
}

void sf_order_open_samples(sf_order *order, const sf_order_settings *settings, uint64_t count)
{
    assert(count > 0);
    *order = (sf_order){.settings = *settings, .pieces = count};
    order->lanes = choose_lanes(order);
}

void sf_order_close(sf_order *order)
{
    free(order->shard_bytes);
    *order = (sf_order){0};
}

static uint64_t pass_key(const sf_order *order, sf_key_purpose purpose, uint64_t pass)
{
    return sf_key_fold(sf_key_fold(sf_key_fold(0, purpose), order->settings.seed), pass);
}

static uint32_t shard_of(const sf_order *order, uint64_t piece)
{
    return sf_last_up_to(order->first_piece, sizeof(uint64_t), order->shards, piece);
}

uint64_t sf_order_cut(const sf_order *order, uint32_t shard, uint64_t nth)
{
    uint64_t bytes = order->shard_bytes[shard];
    uint64_t pieces = sf_order_pieces_of(order, shard);
    if (nth == pieces)
        return bytes;
    return (uint64_t)((uint128)nth * divide_up(bytes, BLOCK_BYTES) / pieces) * BLOCK_BYTES;
}

static uint64_t pass_of(const sf_order *order, uint64_t epoch, uint64_t item)
{
    return order->settings.epoch_size ? item / order->pieces : epoch;
}

uint64_t sf_order_item(const sf_order *order, uint64_t epoch, uint64_t item)
{
    if (!is_shuffled(order))
        return item % order->pieces;
    uint64_t key = pass_key(order, SF_KEY_PIECES, pass_of(order, epoch, item));
    return sf_permute(key, order->pieces, item % order->pieces);
}

bool sf_order_piece(const sf_order *order, uint64_t epoch, uint32_t turn, uint64_t nth,
                    sf_piece *piece)
{
    uint64_t item = nth * order->lanes + turn;
    if (!order->settings.epoch_size && item >= order->pieces)
        return false;
    uint64_t id = sf_order_item(order, epoch, item);
    uint32_t shard = shard_of(order, id);
    uint64_t in_shard = id - order->first_piece[shard];
    *piece = (sf_piece){
        .pass = pass_of(order, epoch, item),
        .shard = shard,
        .nth = in_shard,
        .start = sf_order_cut(order, shard, in_shard),
        .end = sf_order_cut(order, shard, in_shard + 1),
    };
    return true;
}

uint64_t sf_order_window_key(const sf_order *order, const sf_piece *piece, uint64_t window_start)
{
    uint64_t key = pass_key(order, SF_KEY_WINDOW, piece->pass);
    return sf_key_fold(sf_key_fold(key, piece->shard), window_start);
}

uint64_t sf_order_window_slot(const sf_order *order, uint64_t key, uint64_t count, uint64_t nth)
{
    return order->settings.mode == SF_ORDER_STORAGE ? nth : sf_permute(key, count, nth);
}
