/* Numbers the rows of a Parquet dataset in storage order, and finds out which of them are kept. It
 * does for Parquet what an index does for the other formats.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, a negative
 * cause, or SF_PENDING: call it again after the footers' waker is called. */
#ifndef SF_IO_PARQUET_ROW_IDS_H
#define SF_IO_PARQUET_ROW_IDS_H

#include "io/parquet/footers.h"

typedef struct sf_row_ids sf_row_ids;

/** The footers must outlive the ids. Returns NULL if memory is short. */
sf_row_ids *sf_row_ids_open(sf_footers *footers);
/** `ids` may be NULL. */
void sf_row_ids_close(sf_row_ids *ids);

/** Read every footer once. The functions below need this to be done. */
int sf_row_ids_number(sf_row_ids *ids, sf_failure *failure);

/** The id of a shard's row 0. For one past the last shard, that is the number of all rows. */
uint64_t sf_row_ids_first(const sf_row_ids *ids, uint32_t shard);
/** The shard that has an id, which must exist. */
uint32_t sf_row_ids_shard_of(const sf_row_ids *ids, uint64_t id);

/** How much to find out about the rows that are kept. Each includes the one before. */
typedef enum {
    SF_KEPT_UNKNOWN,
    SF_KEPT_ESTIMATE, /* their number if no page is damaged, which takes only the filter's columns
                       */
    SF_KEPT_EXACT,    /* which they are; if damage is skipped, that takes all selected columns */
} sf_kept_knowledge;

/** Count the rows that pass the filter and have the required columns. A row group with damage that
 * is skipped counts as lost whole. */
int sf_row_ids_count_kept(sf_row_ids *ids, sf_kept_knowledge wanted, uint64_t *rows,
                          sf_failure *failure);
/** Whether a row is kept, after a count with SF_KEPT_EXACT. */
bool sf_row_ids_is_kept(const sf_row_ids *ids, uint64_t id);

/** Say what is being waited for, and how far it is. Returns false if nothing is. `ids` may be NULL.
 */
bool sf_row_ids_describe_wait(const sf_row_ids *ids, char *text, size_t capacity);

#endif
