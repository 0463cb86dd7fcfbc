/* Gets one Parquet file's footer from the cache folder, or else fetches it, and parses it on the
 * CPU pool. Call these functions on the reactor's thread. */
#ifndef SF_IO_PARQUET_FOOTER_READ_H
#define SF_IO_PARQUET_FOOTER_READ_H

#include "io/formats/parquet/footer.h"
#include "io/requests/request.h"

typedef struct sf_footer_read sf_footer_read;

typedef struct {
    sf_parquet_file *file; /* the receiver frees it */
    uint64_t footer_bytes; /* as stored, or 0 if the file came from the cache */
} sf_footer_result;

/** All that this points to must outlive the read, except `cache_path`. */
typedef struct {
    sf_shard *shard; /* pinned */
    const sf_parquet_selection *selection;
    uint64_t likely_bytes; /* of the footer; a larger one takes a second request */
    const char *cache_folder;
    const char *cache_path; /* in that folder; empty if the result is not to be cached */
    /** Runs once, from the reactor, after the read has freed itself. Either the result or the
     * failure is NULL. The failure names the file. */
    void (*done)(void *owner, const sf_footer_result *result, const sf_failure *failure);
    void *owner;
} sf_footer_read_plan;

/** Returns NULL if memory is short. */
sf_footer_read *sf_footer_read_start(const sf_footer_read_plan *plan);
/** Cancel and free a read whose `done` has not run. It may be NULL. */
void sf_footer_read_cancel(sf_footer_read *read);

#endif
