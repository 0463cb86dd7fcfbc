/* Looks for a filter's paths in the schemas of a dataset's files, which may differ. It reads the
 * same footers on every machine, and stops once each path is in some file. docs/filters.md has the
 * rule. It runs on the reactor's thread. */
#ifndef SF_IO_PARQUET_COLUMN_SEARCH_H
#define SF_IO_PARQUET_COLUMN_SEARCH_H

#include "io/parquet/footers.h"

/** Start with all members zero. It needs no closing. */
typedef struct {
    uint32_t searched; /* files */
    uint64_t paths;    /* that have been found */
    char columns[400]; /* of the first file that has any, for the message */
} sf_column_search;

/** Returns 0 if the filter of the footers' selection is known, SF_CAUSE_SETTING if it is not, or
 * what sf_footers_get() returns. */
int sf_column_search_run(sf_column_search *search, sf_footers *footers, sf_failure *failure);

#endif
