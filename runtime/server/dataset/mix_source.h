/* One source of a stream: a dataset or a subset, its order, and the shape of its windows. A stream
 * that is no mix has one. */
#ifndef SF_RUNTIME_SERVER_DATASET_MIX_SOURCE_H
#define SF_RUNTIME_SERVER_DATASET_MIX_SOURCE_H

#include "runtime/server/dataset/dataset.h"
#include "sampler/slice.h"

typedef struct {
    const sf_stream_spec *stream;
    const sf_mix_source_spec *spec;
    sf_dataset *dataset;
    uint32_t number; /* its number in the stream */
    bool by_sample;
    uint64_t storage_window_bytes; /* for storage order, where the size changes nothing */

    sf_order order;      /* open once order.lanes is set */
    const uint64_t *ids; /* of its pieces, if by_sample; NULL: all */
    uint64_t *kept_ids, skipped_ids;

    uint64_t likely_bytes,
        ample_bytes; /* of all its dataset's tars; exact unless those are unsized */
    uint64_t seen_bytes, seen_samples; /* both > 0; their ratio is the mean size of a sample */
    uint64_t seen_skipped;             /* of seen_samples */

    /* Set by memory/lane_ownership.c. The arrays have one item for each lane. */
    uint32_t owned_lanes;
    bool *owned;    /* this machine reads the lane's windows whole */
    bool *buffered; /* the lane's windows get memory */
} sf_mix_source;

/** Open the order of a surveyed dataset's part. Returns 0, SF_PENDING or a negative cause. */
int sf_mix_source_prepare(sf_mix_source *source, sf_failure *failure);
void sf_mix_source_close(sf_mix_source *source);
/** The failure of a part whose samples are all left out. */
int sf_mix_source_fail_barren(const sf_mix_source *source, sf_failure *failure);

/** Where a pick of a part by sample lies. Returns likewise. */
int sf_mix_source_locate(sf_mix_source *source, uint64_t epoch, const sf_pick *pick,
                         sf_sample_location *listing, sf_failure *failure);

static inline uint64_t sf_mix_source_sample_bytes(const sf_mix_source *source)
{
    return source->seen_bytes / source->seen_samples;
}

/** How to read a window. */
typedef struct {
    sf_scan_plan scan;
    uint64_t bytes;    /* to ask for at first */
    uint64_t capacity; /* to reserve */
} sf_window_shape;

/** The window at `offset` in a piece. */
sf_window_shape sf_mix_source_shape(const sf_mix_source *source, const sf_piece *piece,
                                    uint64_t offset);
/** How far a scan reads past the end of such a window, to find it. */
uint64_t sf_mix_source_overlap_bytes(const sf_mix_source *source, uint64_t window_bytes);
/** The capacity of a typical window. */
uint64_t sf_mix_source_typical_bytes(const sf_mix_source *source);
/** Into requests of about what size a large window is split. */
uint64_t sf_mix_source_request_bytes(const sf_mix_source *source);
/** The bytes that a window has of its own, on average. */
uint64_t sf_mix_source_mean_bytes(const sf_mix_source *source);

/** Ask the dataset's provider of counts for the window at `offset` in a piece. The arguments and
 * results are those of look_up in sf_piece_counts. */
int sf_mix_source_look_up(const sf_mix_source *source, const sf_piece *piece, uint64_t offset,
                          sf_scan_result *result, uint64_t *origin, sf_failure *failure);
/** Refine the estimate of the samples' size with a window that has been scanned. */
void sf_mix_source_record_scan(sf_mix_source *source, const sf_scan_result *table);

/** Whether a rank takes samples from a lane, or may do so often, where lanes never end. */
bool sf_mix_source_lane_is_used(const sf_mix_source *source, const sf_split *split, uint32_t turn);

#endif
