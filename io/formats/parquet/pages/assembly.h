/* Puts a row's nested value together from its leaves' levels and values. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_ASSEMBLY_H
#define SF_IO_FORMATS_PARQUET_PAGES_ASSEMBLY_H

#include "io/formats/parquet/pages/leaf_reader.h"
#include "io/formats/parquet/pages/value_writer.h"

typedef enum {
    SF_ASSEMBLE_SELECTED,
    SF_ASSEMBLE_FILTERED, /* Media stay structs, so that a filter can test their paths. */
} sf_assembly_columns;

/** Write a STRUCT of some top-level columns, each of whose leaves must have a whole row. The rows
 * stay as they are, so this can be repeated with a larger writer. Returns 0 or a negative cause,
 * with a failure that names the column. */
int sf_assemble_row(const sf_parquet_schema *schema, sf_leaf_reader *leaves,
                    sf_assembly_columns columns, sf_value_writer *writer, sf_failure *failure);

#endif
