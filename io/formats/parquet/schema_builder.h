/* Builds the schema of the kept columns from a footer's elements. One thread at a time may use a
 * builder. */
#ifndef SF_IO_FORMATS_PARQUET_SCHEMA_BUILDER_H
#define SF_IO_FORMATS_PARQUET_SCHEMA_BUILDER_H

#include "io/base/failure.h"
#include "io/formats/parquet/schema.h"
#include "io/formats/parquet/thrift.h"

/** All zero is empty. */
typedef struct {
    sf_parquet_node *nodes;
    sf_parquet_leaf *leaves;
    uint32_t *file_leaves; /* for each leaf, its number among all of the file's */
    char *text;            /* starts with the names of all top-level columns */
    size_t text_bytes, text_capacity;
    uint32_t node_count, leaf_count, column_count;
    uint32_t name_count, file_leaf_count;
} sf_schema_builder;

/** Read a footer's list of elements into an empty builder. Returns 0 or a negative cause, as
 * sf_parquet_file_parse() does. An error of the reader gives 0, and is for the caller to report. */
int sf_schema_builder_read(sf_schema_builder *builder, sf_thrift *reader, sf_thrift_type type,
                           const sf_parquet_selection *selection, sf_failure *failure);
/** Take durations and time zones from the footer's Arrow schema. Returns 0 or SF_CAUSE_SYSTEM. */
int sf_schema_builder_take_arrow(sf_schema_builder *builder, sf_thrift_text base64,
                                 sf_failure *failure);
/** The schema so far, which is valid until the builder changes. */
sf_parquet_schema sf_schema_builder_view(const sf_schema_builder *builder);
void sf_schema_builder_free(sf_schema_builder *builder);

#endif
