#include "sampler/sizing.h"

#include "sampler/arithmetic.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* These five are for each of the `lanes` in the settings. The comments assume the default, 256. */
#define MAX_WIDENED_BYTES MIB       /* lanes are added only up to 256 MiB of pieces */
#define MAX_MIXED_BYTES (8 * MIB)   /* lanes are taken away above 2 GiB of pieces */
#define MAX_GROUP_BYTES (512 * KIB) /* the first batch waits for one group of 128 MiB */
#define MAX_DECODED_BYTES (5 * MIB) /* for Parquet, lanes are taken away above 1.25 GiB of rows */
/* A resume decodes each lane's shard up to its window, which is at most 3.25 GiB in all. */
#define MAX_RESUME_BYTES (13 * MIB)
#define MAX_BUFFERED_PIECE_BYTES (256 * MIB)
#define MIN_UNIT_BYTES 512 /* cuts are multiples of this */
#define MAX_DECODED_PER_KIB (UINT64_C(1) << 24)
/* A scan reads the rest of the line that its end cut falls in, and most cuts fall in long lines.
 * These two keep what is read twice to a few percent. */
#define MIN_LINES_PIECE_BYTES (512 * KIB)
#define MIN_PIECE_LINES 64
/* With tokens each lane needs several pieces, so smaller ones leave a small dataset more lanes. */
#define MIN_TOKEN_LINES_PIECE_BYTES (64 * KIB)
/* Lines are mostly small, so smaller windows of whole shards still mix very many. Each byte of a
 * window has to be decoded ahead, into memory that is costly to touch for the first time. */
#define LINES_WINDOW_BYTES MIB

enum {
    /* With one piece a lane, the same places of the dataset would be mixed all through an epoch. */
    PIECES_A_LANE = 16,
    MAX_LANES_FACTOR = 16,
    USUAL_ROUNDS = 8,
    MAX_ROUNDS = 32,
    MIN_GROUP_LANES = 4,
    UNEVEN_FACTOR = 4,
};

uint32_t sf_probe_count(uint32_t sources)
{
    return (uint32_t)sf_larger(sf_smaller(64 / sources, SF_MAX_PROBES), 1);
}

uint64_t sf_probe_offset(uint64_t total_bytes, uint32_t count, uint32_t nth)
{
    return sf_scale(total_bytes, 2 * (uint64_t)nth + 1, 0, 2 * (uint64_t)count);
}

uint64_t sf_probe_bytes(uint64_t total_bytes)
{
    return sf_smaller(MIB, total_bytes / 1024);
}

/* Small samples that are a good part of all may lie in so few bytes that no probe by bytes meets
 * them. The extra probes find those of a first or last source, and of small shards. */
static void note_if_uneven(sf_data_traits *traits, const sf_probe_result *probes, uint32_t count,
                           uint64_t greatest_bytes)
{
    uint64_t least_bytes = traits->sample_bytes;
    for (const sf_probe_result *probe = probes; probe < probes + count; probe++) {
        if (probe->samples >= SF_HEAD_SAMPLES)
            least_bytes = sf_smaller(least_bytes, probe->bytes / probe->samples);
    }
    if (UNEVEN_FACTOR * least_bytes <= traits->sample_bytes &&
        SF_WINDOW_SAMPLES * greatest_bytes <= SF_PIECE_BYTES) {
        traits->least_sample_bytes = least_bytes;
        traits->greatest_sample_bytes = greatest_bytes;
    }
}

void sf_traits_take_probes(sf_data_traits *traits, const sf_probe_result *probes, uint32_t count)
{
    uint64_t sum = 0;
    uint64_t greatest = 0;
    uint64_t found = 0;
    bool all_large = true;
    for (const sf_probe_result *probe = probes; probe < probes + sf_smaller(count, SF_MAX_PROBES);
         probe++) {
        if (probe->samples == 0)
            continue;
        /* Most cuts fall into the largest samples, however rare those are, and the rest of such a
         * sample is read twice. So a piece should be a few times as long as they are. */
        uint64_t mean = probe->bytes / probe->samples;
        uint64_t estimate = sf_larger(mean, probe->largest_bytes / 8);
        sum += estimate;
        greatest = sf_larger(greatest, estimate);
        all_large &= mean >= SF_LARGE_SAMPLE_BYTES;
        found++;
    }
    if (found == 0)
        return;
    traits->sample_bytes = sum / found;
    traits->has_large_samples = all_large && !traits->has_lines;
    if (count > SF_MAX_PROBES)
        note_if_uneven(traits, probes, count, greatest);
}

void sf_traits_take_footers(sf_data_traits *traits, const sf_footer_probe *probes, uint32_t count)
{
    sf_footer_traits sum = {0};
    uint64_t found = 0;
    for (const sf_footer_probe *probe = probes; probe < probes + count; probe++) {
        if (probe->rows == 0)
            continue;
        sf_uint128 decoded = (sf_uint128)probe->decoded_bytes * KIB / probe->file_bytes;
        sum.unit_bytes += probe->unit_bytes;
        sum.row_bytes += probe->file_bytes / probe->rows;
        sum.decoded_per_kib +=
            decoded < MAX_DECODED_PER_KIB ? (uint64_t)decoded : MAX_DECODED_PER_KIB;
        found++;
    }
    if (found == 0) {
        sum.unit_bytes = SF_PIECE_BYTES;
        found = 1;
    }
    traits->footers = (sf_footer_traits){
        .unit_bytes = sf_larger(sum.unit_bytes / found, MIN_UNIT_BYTES),
        .row_bytes = sf_larger(sum.row_bytes / found, 1),
        .decoded_per_kib = sf_larger(sum.decoded_per_kib / found, KIB),
    };
    traits->sample_bytes = traits->footers.row_bytes;
    traits->has_large_samples = false;
}

/* A piece has a whole number of units, so that most pieces have equally many row groups. */
static uint64_t choose_parquet_piece_bytes(const sf_footer_traits *footers, uint64_t usual_bytes,
                                           uint64_t per_lane)
{
    uint64_t mixing_bytes =
        sf_larger(per_lane / PIECES_A_LANE, footers->row_bytes * 2 * SF_WINDOW_SAMPLES);
    uint64_t decoding_bytes = 2 * usual_bytes * KIB / footers->decoded_per_kib;
    uint64_t bytes =
        sf_smaller(sf_smaller(usual_bytes, per_lane), sf_smaller(mixing_bytes, decoding_bytes));
    return sf_larger(bytes / footers->unit_bytes, 1) * footers->unit_bytes;
}

uint64_t sf_choose_piece_bytes(const sf_order_settings *settings, const sf_data_traits *traits,
                               uint64_t total_bytes)
{
    if (settings->piece_bytes)
        return settings->piece_bytes;
    bool has_rounds = sf_order_has_rounds(settings);
    /* Every source has at least one lane, so very many of them need smaller pieces. */
    uint64_t usual_bytes =
        has_rounds ? sf_smaller(SF_PIECE_BYTES, 1024 * MIB / traits->sources) : SF_PIECE_BYTES;
    uint64_t per_lane = total_bytes / settings->lanes;
    if (has_rounds && traits->footers.unit_bytes)
        return choose_parquet_piece_bytes(&traits->footers, usual_bytes, per_lane);
    if (settings->mode != SF_ORDER_PIECES)
        return traits->has_lines ? sf_smaller(usual_bytes, LINES_WINDOW_BYTES) : usual_bytes;
    if (traits->has_lines) {
        uint64_t mixing_bytes =
            sf_larger(per_lane / PIECES_A_LANE,
                      settings->token_length ? MIN_TOKEN_LINES_PIECE_BYTES : MIN_LINES_PIECE_BYTES);
        return sf_smaller(sf_larger(sf_smaller(usual_bytes, mixing_bytes),
                                    MIN_PIECE_LINES * traits->sample_bytes),
                          MAX_BUFFERED_PIECE_BYTES);
    }
    uint64_t min_bytes = SF_WINDOW_SAMPLES * traits->sample_bytes;
    /* Smaller pieces mix better, but each one's scan reads about two samples of the next. So pieces
     * shrink for the sake of mixing only down to twice the minimum. */
    uint64_t mixing_bytes = sf_larger(per_lane / PIECES_A_LANE, 2 * min_bytes);
    uint64_t bytes =
        sf_larger(sf_smaller(sf_smaller(usual_bytes, per_lane), mixing_bytes), min_bytes);
    /* Otherwise the small samples would come from a few pieces at a time. */
    if (traits->least_sample_bytes) {
        uint64_t small_bytes =
            sf_scale(per_lane / PIECES_A_LANE, traits->least_sample_bytes, 0, traits->sample_bytes);
        bytes = sf_smaller(
            bytes, sf_larger(small_bytes, SF_WINDOW_SAMPLES / 2 * traits->greatest_sample_bytes));
    }
    return has_rounds && !traits->has_large_samples ? sf_smaller(bytes, MAX_BUFFERED_PIECE_BYTES)
                                                    : bytes;
}

/* The size of the rows that a piece of a Parquet file decodes to, if it is not empty. */
static sf_uint128 decoded_bytes_of(const sf_footer_traits *footers, uint64_t piece_bytes)
{
    return (sf_uint128)sf_larger(piece_bytes, footers->unit_bytes) * footers->decoded_per_kib / KIB;
}

static uint32_t parquet_lanes_within_memory(uint32_t given, sf_uint128 decoded_bytes)
{
    uint32_t lanes = given;
    while (lanes > 1 && decoded_bytes > given * MAX_DECODED_BYTES / lanes)
        lanes /= 2;
    return lanes;
}

/* More lanes of small pieces widen each rank's batch, and take no further request. */
static uint32_t widen(uint64_t given, sf_uint128 piece_bytes, uint64_t max_bytes)
{
    uint32_t lanes = (uint32_t)given;
    while (lanes < sf_smaller(MAX_LANES_FACTOR * given, SF_MAX_LANES) &&
           piece_bytes <= given * max_bytes / lanes / 2)
        lanes *= 2;
    return lanes;
}

uint32_t sf_choose_lanes(const sf_order_settings *settings, const sf_data_traits *traits,
                         uint64_t piece_bytes, uint64_t mean_piece_bytes)
{
    uint64_t given = settings->lanes;
    uint32_t lanes = settings->lanes;
    bool is_cut = settings->mode == SF_ORDER_PIECES;
    if (settings->auto_lanes && traits->footers.unit_bytes) {
        sf_uint128 decoded_bytes =
            decoded_bytes_of(&traits->footers, is_cut ? mean_piece_bytes : piece_bytes);
        lanes = parquet_lanes_within_memory(lanes, decoded_bytes);
        if (is_cut && lanes == given)
            lanes = widen(given, decoded_bytes, MAX_WIDENED_BYTES);
    } else if (settings->auto_lanes && is_cut) {
        lanes = widen(given, piece_bytes,
                      traits->least_sample_bytes ? SF_PIECE_BYTES : MAX_WIDENED_BYTES);
        /* Large samples are fetched one by one, so their lanes take no memory. */
        while (!traits->has_large_samples && lanes > 1 &&
               piece_bytes > given * MAX_MIXED_BYTES / lanes)
            lanes /= 2;
    } else if (settings->auto_lanes && traits->cannot_be_cut) {
        while (lanes > sf_larger(given / MAX_LANES_FACTOR, 1) &&
               mean_piece_bytes > given * MAX_RESUME_BYTES / lanes)
            lanes /= 2;
    }
    return lanes;
}

/* Pieces differ in their tokens for each byte, so lanes drift apart less if each has many pieces.
 * A small dataset has as many lanes as each has pieces. */
uint32_t sf_choose_token_lanes(const sf_order_settings *settings, uint32_t lanes, uint64_t pieces)
{
    uint64_t own = sf_smaller(lanes, settings->lanes);
    while (settings->auto_lanes && settings->mode == SF_ORDER_PIECES &&
           own * sf_smaller(own, PIECES_A_LANE) > pieces)
        own /= 2;
    return (uint32_t)own;
}

uint64_t sf_choose_window_bytes(const sf_order_settings *settings, const sf_data_traits *traits,
                                uint64_t piece_bytes, uint64_t busy_lanes)
{
    if (!traits->footers.unit_bytes)
        return piece_bytes * settings->lanes / busy_lanes;
    uint64_t lanes = parquet_lanes_within_memory(settings->lanes,
                                                 decoded_bytes_of(&traits->footers, piece_bytes));
    return piece_bytes * sf_larger(lanes, busy_lanes) / busy_lanes;
}

uint32_t sf_choose_piece_rounds(const sf_order_settings *settings, uint32_t lanes, uint64_t pieces,
                                uint64_t mean_piece_bytes)
{
    uint64_t mixed_bytes = sf_smaller(lanes, pieces) * mean_piece_bytes;
    /* A small dataset whose pieces all have a lane is mixed in a single round. */
    uint64_t rounds = pieces > lanes ? USUAL_ROUNDS : 1;
    while (rounds < MAX_ROUNDS && mixed_bytes > rounds * settings->lanes * MAX_GROUP_BYTES)
        rounds *= 2;
    return (uint32_t)sf_smaller(rounds, sf_larger(lanes / MIN_GROUP_LANES, 1));
}
