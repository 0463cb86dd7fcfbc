/* Parses a Parquet file's footer. Any thread may call these functions. Their failures do not name
 * the file, which the caller adds. */
#ifndef SF_IO_FORMATS_PARQUET_FOOTER_H
#define SF_IO_FORMATS_PARQUET_FOOTER_H

#include "io/formats/parquet/file.h"

#define SF_PARQUET_TAIL_BYTES 8 /* the footer's size and "PAR1", which follow the footer */

/* A footer past these limits, or those of schema.h, is refused, and that is not damage. */
#define SF_PARQUET_MAX_FOOTER_BYTES (256 * SF_MIB)
#define SF_PARQUET_MAX_GROUPS 1000000
#define SF_PARQUET_MAX_GROUP_ROWS INT32_MAX
#define SF_PARQUET_MAX_ROWS (UINT64_C(1) << 40)

/** Find the size of the footer, which ends where the tail starts. `tail` is the file's last
 * SF_PARQUET_TAIL_BYTES, and is not read if the file is too short to be Parquet. Returns 0, or
 * SF_CAUSE_DATA: damage for a truncated file, and no damage for encryption or a limit. */
int sf_parquet_footer_bytes(const uint8_t *tail, uint64_t file_bytes, uint64_t *bytes,
                            sf_failure *failure);

/** Parse a footer, without its tail. The result borrows nothing, and the caller frees it with
 * sf_parquet_file_free(). Returns 0, SF_CAUSE_SYSTEM, or SF_CAUSE_DATA: damage for an invalid
 * footer, and no damage for a limit or for a kept column that is not supported. */
int sf_parquet_file_parse(const uint8_t *footer, size_t bytes, uint64_t file_bytes,
                          const sf_parquet_selection *selection, sf_parquet_file **file,
                          sf_failure *failure);

#endif
