/* The columns of a Parquet file that a stream keeps, as a tree whose lists and maps have one form.
 *
 * Nodes lie in an array, each before its descendants. Leaves are numbered in the same sequence,
 * and only kept ones count. `optional list<optional int32> a` and `required binary b` give:
 *
 *     node   shape   definition   repetition   descendants   leaves
 *     a      LIST    1            1            1             0
 *     item   LEAF    3            1            0             0
 *     b      LEAF    0            0            0             1
 *
 * A schema belongs to its sf_parquet_file and never changes, so any thread may read it. */
#ifndef SF_IO_FORMATS_PARQUET_SCHEMA_H
#define SF_IO_FORMATS_PARQUET_SCHEMA_H

#include "io/formats/values/value.h"

#define SF_PARQUET_MAX_DEPTH 60     /* of groups within each other, and so of any level */
#define SF_PARQUET_MAX_NODES 100000 /* columns, and the groups around them */
#define SF_PARQUET_NO_ELEMENT 255

#define SF_PARQUET_COLUMN_REMEDY "leave it out of fields and filters to read the other columns"

struct sf_filter;

/** Which top-level columns to keep. A name that the file lacks is no error here. */
typedef struct {
    const char *const *fields;
    uint32_t field_count;           /* 0 selects all */
    const struct sf_filter *filter; /* or NULL */
} sf_parquet_selection;

/** The physical types, with the format's numbers. */
typedef enum {
    SF_PARQUET_BOOLEAN,
    SF_PARQUET_INT32,
    SF_PARQUET_INT64,
    SF_PARQUET_INT96,
    SF_PARQUET_FLOAT,
    SF_PARQUET_DOUBLE,
    SF_PARQUET_BYTE_ARRAY,
    SF_PARQUET_FIXED_LEN_BYTE_ARRAY,
} sf_parquet_type;

typedef enum {
    SF_PARQUET_LEAF,
    SF_PARQUET_STRUCT, /* has one child or more */
    SF_PARQUET_LIST,   /* has one child, its item */
    SF_PARQUET_MAP,    /* has two children, the key and the value */
    SF_PARQUET_MEDIA,  /* a struct of the two leaves `bytes` and `path`, in either sequence */
} sf_parquet_shape;

/** Checked UTF-8 in the schema's text. It is followed by a NUL. */
typedef struct {
    uint32_t at, bytes;
} sf_parquet_name;

typedef struct {
    sf_parquet_name name;
    uint32_t children, descendants;
    uint32_t first_leaf, leaf_count; /* the leaves below it, or itself; there is at least one */
    uint8_t shape;                   /* an sf_parquet_shape */
    /* The value is null at a lower definition level. A list or map is empty at exactly this one. */
    uint8_t definition;
    /* The number of lists and maps around the node, with itself. A value with this repetition level
     * starts a further item of a list or map. */
    uint8_t repetition;
    bool is_selected, is_filtered; /* as for its top-level column; at least one is set */
} sf_parquet_node;

typedef struct {
    uint32_t column;      /* the node of its top-level column */
    uint32_t fixed_bytes; /* of a FIXED_LEN_BYTE_ARRAY */
    sf_parquet_name zone; /* of a timestamp; empty if it has none */
    int16_t scale;        /* of a decimal */
    uint8_t type;         /* an sf_parquet_type */
    /* An sf_value_kind that suits the type. A FLOAT in a FIXED_LEN_BYTE_ARRAY has 16 bits, an INT96
     * is a TIMESTAMP, and a column of NULL has only nulls. The `bytes` of media are BYTES. */
    uint8_t kind;
    uint8_t detail;  /* as in sf_packed_value, for times, durations, timestamps and floats */
    uint8_t element; /* the sf_element of an INT, UINT or FLOAT; otherwise SF_PARQUET_NO_ELEMENT */
    uint8_t max_definition, max_repetition;
    bool is_selected, is_filtered; /* as for its top-level column */
} sf_parquet_leaf;

/** The first node is the first kept top-level column. A file may have none of the wanted ones. */
typedef struct {
    const sf_parquet_node *nodes;
    const sf_parquet_leaf *leaves;
    const char *text;
    uint32_t node_count, leaf_count;
    uint32_t column_count; /* the kept top-level columns */
} sf_parquet_schema;

static inline const char *sf_parquet_text(const sf_parquet_schema *schema, sf_parquet_name name)
{
    return schema->text + name.at;
}

/** The node after this one's descendants. A node's first child is `node + 1`. */
static inline const sf_parquet_node *sf_parquet_sibling(const sf_parquet_node *node)
{
    return node + 1 + node->descendants;
}

/** The name of a leaf's top-level column, for messages. */
static inline const char *sf_parquet_column_of(const sf_parquet_schema *schema, uint32_t leaf)
{
    return sf_parquet_text(schema, schema->nodes[schema->leaves[leaf].column].name);
}

#endif
