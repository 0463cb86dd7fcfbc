/* One source of a stream: a dataset or a subset, its order, and the shape of its windows. A stream
 * that is not a mix has one source. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_MIX_SOURCE_H
#define SF_RUNTIME_SERVER_DATASET_MIX_SOURCE_H

#include "runtime/server/dataset/parquet_windows.h"
#include "runtime/server/dataset/piece_counts.h"
#include "runtime/server/dataset/selection.h"
#include "runtime/server/dataset/size_probes.h"
#include "sampler/slice.h"

typedef struct {
    const sf_stream_spec *stream;
    const sf_mix_source_spec *spec;
    sf_dataset *dataset;
    uint32_t number;               /* its number in the stream */
    bool by_sample;                /* its pieces are single samples, so it has no windows */
    uint64_t storage_window_bytes; /* a window's size in storage order, which it does not affect */

    sf_order order;       /* open once order.lanes is set */
    const uint64_t *ids;  /* if by_sample: the id of each piece, or NULL for all samples */
    uint64_t *kept_ids;   /* owns `ids` if some samples were filtered out */
    uint64_t skipped_ids; /* how many were */
    bool is_empty_band; /* The filter has left none, so this band of a curriculum gets no weight. */
    sf_selection selection; /* of a dense subset, or of a curriculum's dense steps */

    sf_piece_counts counts; /* unless by_sample; open once the source is prepared */

    /* The decoded size of all shards. Both are exact if every shard's size is known. */
    uint64_t estimated_bytes, upper_bound_bytes;
    /* Totals of the samples that have been seen. Both are positive, and give the mean size. */
    uint64_t seen_bytes, seen_samples;
    uint64_t seen_skipped; /* how many of those were filtered out */

    sf_parquet_windows parquet; /* only for Parquet */
    sf_size_probes probes;      /* only for the other formats */
    /* Of the largest sample that is expected. Where pieces are cut it is fixed by the probes, so
     * that their rooms keep one size. */
    uint64_t largest_bytes;

    /* Set by memory/lane_ownership.c. The arrays have one item for each lane. */
    uint32_t owned_lanes;
    bool *owned;    /* this machine reads the lane's windows whole */
    bool *buffered; /* the lane's windows get memory */
} sf_mix_source;

static inline bool sf_mix_source_is_parquet(const sf_mix_source *source)
{
    return sf_dataset_container(source->dataset) == SF_CONTAINER_PARQUET;
}

/** Whether this is the source that follows a curriculum's bands, for its dense steps. If it is
 * prepared and has selected nothing, there are no such steps, and it has no order. */
static inline bool sf_mix_source_follows_bands(const sf_mix_source *source)
{
    return source->number == source->stream->weights.sources;
}

/** Open the source's order, once its dataset's discovery is done. Returns 0, SF_PENDING or a
 * negative cause. */
int sf_mix_source_prepare(sf_mix_source *source, sf_failure *failure);
void sf_mix_source_close(sf_mix_source *source);
/** Fill in the failure of a source whose samples are all filtered out, and return its cause. */
int sf_mix_source_fail_all_skipped(const sf_mix_source *source, sf_failure *failure);

/** Find where a pick of a by_sample source lies. Returns 0, SF_PENDING or a negative cause. */
int sf_mix_source_locate(sf_mix_source *source, uint64_t epoch, const sf_pick *pick,
                         sf_sample_location *location, sf_failure *failure);

/** The mean size of the samples that have been seen. For Parquet it is the stored size. */
static inline uint64_t sf_mix_source_sample_bytes(const sf_mix_source *source)
{
    return sf_max(source->seen_bytes / source->seen_samples, 1);
}

/** The samples of a pass, if that is known without reading anything, and otherwise 0. */
uint64_t sf_mix_source_pass_samples(const sf_mix_source *source);

/** How to read a window. */
typedef struct {
    sf_scan_plan scan;
    uint64_t bytes;    /* to ask for at first */
    uint64_t capacity; /* to reserve in the arena; for Parquet, that of a typical window */
} sf_window_shape;

/** The shape of the window at `offset` in a piece. */
sf_window_shape sf_mix_source_shape(const sf_mix_source *source, const sf_piece *piece,
                                    uint64_t offset);
/** The room in which to scan that window. */
uint64_t sf_mix_source_room_bytes(const sf_mix_source *source, const sf_piece *piece,
                                  uint64_t offset);
/** How far a scan reads past the end of a window of `window_bytes`, to find that end. */
uint64_t sf_mix_source_overlap_bytes(const sf_mix_source *source, uint64_t window_bytes);
/** The capacity of a typical window. */
uint64_t sf_mix_source_typical_bytes(const sf_mix_source *source);
/** The approximate size of the requests into which a large window is split. */
uint64_t sf_mix_source_request_bytes(const sf_mix_source *source);
/** A window's mean size, without its overlap with the next. */
uint64_t sf_mix_source_mean_bytes(const sf_mix_source *source);

/** Ask the source's counts for the window at `offset` in a piece. The arguments and
 * results are those of sf_piece_counts_look_up(). */
int sf_mix_source_look_up(sf_mix_source *source, const sf_piece *piece, uint64_t offset,
                          sf_scan_result *result, uint64_t *origin, sf_failure *failure);
/** Remember the table of the window at `offset` in a piece, as sf_piece_counts_add_scan() does.
 * `known` is what a look-up has given for it, or NULL. */
int sf_mix_source_add_scan(sf_mix_source *source, const sf_piece *piece, uint64_t offset,
                           const sf_scan_result *known, const sf_load_result *result,
                           sf_failure *failure);
/** The table of the window with this id, as sf_piece_counts_export() gives it. */
bool sf_mix_source_export(sf_mix_source *source, sf_window_id id, sf_table_record *record,
                          sf_encoder *spans);
/** Refine the estimate of the samples' size with a window that some machine has scanned. */
void sf_mix_source_record_scan(sf_mix_source *source, const sf_scan_result *table);

/** In order 1, where lanes never end: whether a rank takes samples from the lane, or often may. */
bool sf_mix_source_lane_is_used(const sf_mix_source *source, const sf_split *split, uint32_t lane);

#endif
