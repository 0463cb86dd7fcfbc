#include "sampler/order.h"

#include "sampler/arithmetic.h"
#include "sampler/permutation.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 512,
    SHARD_WINDOW_ROUNDS = 16,
    MAX_WINDOW_FACTOR = 8,
    SIZE_CLASSES = 65,
};

static bool is_shuffled(const sf_order *order)
{
    return order->settings.mode != SF_ORDER_STORAGE && order->settings.mode != SF_ORDER_LOOKUP;
}

/* Take away the lanes that would be dealt no piece. */
static uint32_t fit_lanes(const sf_order *order, uint32_t lanes, bool are_endless)
{
    while (are_endless ? lanes > order->pieces : lanes / 2 >= order->pieces)
        lanes /= 2;
    return lanes;
}

static uint32_t lanes_of_order_1(const sf_order *order)
{
    return fit_lanes(order, is_shuffled(order) ? order->settings.lanes : 1,
                     order->settings.epoch_size != 0);
}

static uint32_t size_class(uint64_t bytes)
{
    return bytes ? 64 - (uint32_t)__builtin_clzll(bytes) : 0;
}

/* sf_spread() then gives every stretch of a pass its share of the large shards. */
static bool sort_by_size(sf_order *order)
{
    order->by_size = malloc(order->shards * sizeof *order->by_size);
    if (!order->by_size)
        return false;
    uint32_t next[SIZE_CLASSES + 1] = {0};
    for (uint32_t shard = 0; shard < order->shards; shard++)
        next[size_class(order->shard_bytes[shard]) + 1]++;
    for (uint32_t i = 1; i < SIZE_CLASSES; i++)
        next[i] += next[i - 1];
    for (uint32_t shard = 0; shard < order->shards; shard++)
        order->by_size[next[size_class(order->shard_bytes[shard])]++] = shard;
    return true;
}

static bool set_up_rounds(sf_order *order, const sf_data_traits *traits)
{
    const sf_order_settings *settings = &order->settings;
    uint64_t mean_bytes = order->total_bytes / order->pieces;
    order->lanes =
        fit_lanes(order, sf_choose_lanes(settings, traits, order->piece_bytes, mean_bytes),
                  settings->token_length > 0);
    if (settings->token_length)
        order->lanes = sf_choose_token_lanes(settings, order->lanes, order->pieces);
    if (settings->mode != SF_ORDER_PIECES) {
        order->window_rounds = SHARD_WINDOW_ROUNDS;
        return sort_by_size(order);
    }
    order->has_large_samples = traits->has_large_samples;
    order->window_rounds =
        sf_choose_piece_rounds(settings, order->lanes, order->pieces, mean_bytes);
    return true;
}

static void cut_into_pieces(sf_order *order)
{
    for (uint32_t shard = 0; shard < order->shards; shard++) {
        uint64_t bytes = order->shard_bytes[shard];
        bool cut = order->settings.mode == SF_ORDER_PIECES && bytes > 0;
        uint64_t pieces = cut ? sf_divide_up(bytes, order->piece_bytes) : 1;
        order->first_piece[shard] = order->pieces;
        order->pieces += pieces;
        order->longest_piece_bytes = sf_larger(order->longest_piece_bytes, bytes / pieces);
        order->has_unsized_shard |= bytes == 0;
    }
    order->first_piece[order->shards] = order->pieces;
}

bool sf_order_open(sf_order *order, const sf_order_settings *settings, const uint64_t *shard_bytes,
                   uint32_t shards, const sf_data_traits *traits)
{
    assert(shards > 0 && traits->sample_bytes > 0 && settings->lanes > 0);
    uint64_t *tables = malloc((2 * (size_t)shards + 1) * sizeof *tables);
    if (!tables)
        return false;
    *order = (sf_order){
        .settings = *settings,
        .shards = shards,
        .footers = traits->footers,
        .shard_bytes = tables,
        .first_piece = tables + shards,
    };
    memcpy(order->shard_bytes, shard_bytes, shards * sizeof *shard_bytes);
    for (uint32_t shard = 0; shard < shards; shard++)
        order->total_bytes += shard_bytes[shard];
    order->piece_bytes = sf_choose_piece_bytes(settings, traits, order->total_bytes);
    cut_into_pieces(order);
    assert(order->pieces > 0);

    if (!sf_order_has_rounds(settings)) {
        order->lanes = lanes_of_order_1(order);
    } else if (!set_up_rounds(order, traits)) {
        sf_order_close(order);
        return false;
    }
    uint64_t busy_lanes = sf_smaller(order->lanes, order->pieces);
    assert(busy_lanes > 0);
    order->window_bytes = sf_choose_window_bytes(settings, traits, order->piece_bytes, busy_lanes);
    return true;
}

void sf_order_open_samples(sf_order *order, const sf_order_settings *settings, uint64_t count)
{
    assert(count > 0);
    *order = (sf_order){.settings = *settings, .pieces = count};
    order->lanes = lanes_of_order_1(order);
}

void sf_order_close(sf_order *order)
{
    free(order->shard_bytes);
    free(order->by_size);
    *order = (sf_order){0};
}

static uint64_t pass_key(const sf_order *order, sf_key_purpose purpose, uint64_t pass)
{
    return sf_key_of(purpose, order->settings.seed, pass);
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
    return sf_scale(nth, sf_divide_up(bytes, BLOCK_BYTES), 0, pieces) * BLOCK_BYTES;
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

static uint64_t spread_item(const sf_order *order, uint64_t pass, uint64_t item)
{
    uint64_t piece = sf_spread(pass_key(order, SF_KEY_SPREAD, pass), order->pieces, item);
    return order->by_size ? order->by_size[piece] : piece;
}

void sf_order_list_pieces(const sf_order *order, uint64_t pass, sf_spread_list *list)
{
    sf_spread_sorted(pass_key(order, SF_KEY_SPREAD, pass), order->pieces, list);
}

sf_piece sf_order_numbered_piece(const sf_order *order, uint64_t pass, uint64_t number)
{
    uint32_t shard = shard_of(order, number);
    uint64_t nth = number - order->first_piece[shard];
    return (sf_piece){.pass = pass,
                      .shard = shard,
                      .nth = nth,
                      .start = sf_order_cut(order, shard, nth),
                      .end = sf_order_cut(order, shard, nth + 1)};
}

bool sf_order_piece(const sf_order *order, uint64_t epoch, uint32_t turn, uint64_t nth,
                    sf_piece *piece)
{
    bool has_rounds = sf_order_has_rounds(&order->settings);
    uint64_t item = nth * order->lanes + turn;
    if ((has_rounds || !order->settings.epoch_size) && item >= order->pieces)
        return false;
    uint64_t id = has_rounds ? spread_item(order, epoch, item) : sf_order_item(order, epoch, item);
    *piece = sf_order_numbered_piece(order, has_rounds ? epoch : pass_of(order, epoch, item), id);
    return true;
}

uint64_t sf_order_shard_rate(const sf_order *order, uint32_t shard)
{
    if (order->has_unsized_shard)
        return order->window_bytes;
    /* The limits on shards keep the first product within 64 bits, but not the rate. */
    sf_uint128 rate = (sf_uint128)(order->shard_bytes[shard] * order->pieces) *
                      order->window_bytes / order->total_bytes;
    return rate > SF_MAX_POSITION ? SF_MAX_POSITION : sf_larger((uint64_t)rate, 1);
}

uint64_t sf_order_window_bytes(const sf_order *order, uint32_t shard, uint64_t offset)
{
    /* The first window lasts one round, so that the first batch comes soon. The next ones grow. */
    uint64_t usual = sf_order_shard_rate(order, shard);
    uint64_t growing = sf_larger(usual / order->window_rounds, 3 * offset);
    uint64_t most = sf_smaller(usual, MAX_WINDOW_FACTOR * order->window_bytes);
    /* A window of a Parquet file ends with a whole run. Half a unit less rounds it to the nearest.
     */
    uint64_t unit_bytes = order->footers.unit_bytes;
    return sf_larger(sf_smaller(most, growing), sf_larger(unit_bytes, 1)) - unit_bytes / 2;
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
