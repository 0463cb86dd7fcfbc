/* Chooses the size of the pieces, the number of lanes and the length of a piece in rounds. They
 * depend on the settings and the data alone, never on the machine or the job. docs/order.md is the
 * specification. These functions are pure. */
#ifndef SF_SAMPLER_SIZING_H
#define SF_SAMPLER_SIZING_H

#include "sampler/order_settings.h"

#define SF_HEAD_SAMPLES 16 /* of a shard, to judge the size of a sample */
#define SF_MAX_PROBES 8
/* Tars that get SF_MAX_PROBES also have these: of the first, the last and the smallest shard. */
#define SF_EXTRA_PROBES 3
#define SF_PIECE_BYTES (UINT64_C(4) << 20)
#define SF_WINDOW_SAMPLES 32 /* that a piece should hold at least */
/* A sample of this size is worth a request of its own. */
#define SF_LARGE_SAMPLE_BYTES (UINT64_C(2) << 20)

/** What probes have found in a Parquet dataset's footers. It is zero for other formats. */
typedef struct {
    uint64_t unit_bytes;      /* the usual least size of a piece: a row group, or a part of one */
    uint64_t row_bytes;       /* the mean stored size of a row */
    uint64_t decoded_per_kib; /* what 1,024 stored bytes decode to, over all columns */
} sf_footer_traits;

/** What is known of a dataset before its order is, besides the shards' sizes. */
typedef struct {
    uint64_t sample_bytes; /* positive: the mean of the first samples, or the probes' result */
    bool has_large_samples;
    /* Of tars whose samples differ much in size from place to place, and otherwise 0: the least
     * mean that a probe has found, and the greatest estimate. */
    uint64_t least_sample_bytes, greatest_sample_bytes;
    bool has_lines;     /* it is JSON Lines, whose scan reads every byte */
    bool cannot_be_cut; /* it has compressed shards or pipes */
    uint32_t sources;   /* in its mix, or 1 */
    sf_footer_traits footers;
} sf_data_traits;

/** What a probe has found among the first samples of a shard. */
typedef struct {
    uint64_t samples, bytes, largest_bytes;
} sf_probe_result;

/** What a probe has found in a Parquet file's footer. */
typedef struct {
    uint64_t file_bytes, rows, unit_bytes, decoded_bytes;
} sf_footer_probe;

/** How many shards order 2 probes in each dataset of a mix of `sources`. */
uint32_t sf_probe_count(uint32_t sources);
/** Probe `nth` reads the shard that has this byte, if all shards are laid end to end. */
uint64_t sf_probe_offset(uint64_t total_bytes, uint32_t count, uint32_t nth);
/** A probe reads SF_HEAD_SAMPLES samples, and at least so many bytes' worth. */
uint64_t sf_probe_bytes(uint64_t total_bytes);
/** Set the size of the samples from the probes, unless none of them has found a sample. Those past
 * SF_MAX_PROBES are the extra ones. */
void sf_traits_take_probes(sf_data_traits *traits, const sf_probe_result *probes, uint32_t count);
/** Make these the traits of a Parquet dataset. Probes without rows are left out, and if none is
 * left, the traits are those of plain rows in groups of the usual size of a piece. */
void sf_traits_take_footers(sf_data_traits *traits, const sf_footer_probe *probes, uint32_t count);

uint64_t sf_choose_piece_bytes(const sf_order_settings *settings, const sf_data_traits *traits,
                               uint64_t total_bytes);
/** The lanes of an order 2 with windows, before those that would get no piece are taken away. */
uint32_t sf_choose_lanes(const sf_order_settings *settings, const sf_data_traits *traits,
                         uint64_t piece_bytes, uint64_t mean_piece_bytes);
/** How many of an order's `lanes` are left for packed tokens. */
uint32_t sf_choose_token_lanes(const sf_order_settings *settings, uint32_t lanes, uint64_t pieces);
/** The usual size of a window where pieces are whole shards, of which busy_lanes are read at once.
 */
uint64_t sf_choose_window_bytes(const sf_order_settings *settings, const sf_data_traits *traits,
                                uint64_t piece_bytes, uint64_t busy_lanes);
/** For how many rounds a piece of a dataset that is cut lasts. The result divides `lanes`. */
uint32_t sf_choose_piece_rounds(const sf_order_settings *settings, uint32_t lanes, uint64_t pieces,
                                uint64_t mean_piece_bytes);

#endif
