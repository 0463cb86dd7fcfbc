/* The walk follows the schema, and each node reads the next levels of its first leaf. For an
 * optional list of optional numbers, whose definition level is 1:
 *
 *     row            repetition   definition   values
 *     null           0            0
 *     []             0            1
 *     [7, null, 8]   0 1 1        3 2 3        7 8
 *
 * A node that is null or empty has one pair of levels in each of its leaves. Damage can make the
 * leaves of one column disagree, so each step checks that its levels exist. */
#include "io/formats/parquet/pages/assembly.h"

typedef enum {
    ASSEMBLED,
    BAD_LEVELS,
    BAD_TEXT,
    TOO_LARGE,
} outcome;

typedef struct {
    const sf_parquet_schema *schema;
    sf_leaf_reader *leaves;
    sf_value_writer *writer;
    bool has_media;
} assembly;

static outcome write_node(const assembly *self, const sf_parquet_node *node);

/* Pass over a node that is null or empty, and so has this definition level in all its leaves. */
static outcome pass_over(const assembly *self, const sf_parquet_node *node, uint8_t definition)
{
    for (uint32_t i = 0; i < node->leaf_count; i++) {
        sf_leaf_reader *leaf = &self->leaves[node->first_leaf + i];
        if (leaf->next_level == leaf->count ||
            leaf->definitions.data[leaf->next_level] != definition)
            return BAD_LEVELS;
        leaf->next_level++;
    }
    return ASSEMBLED;
}

static bool has_value(const sf_leaf_reader *leaf)
{
    return leaf->next_level < leaf->count &&
           leaf->definitions.data[leaf->next_level] == leaf->pages.leaf->max_definition;
}

static const uint8_t *take_values(sf_leaf_reader *leaf, uint32_t count)
{
    size_t first = leaf->next_value;
    leaf->next_level += count;
    leaf->next_value += count;
    return leaf->values.items.data + first * leaf->pages.values.width;
}

static outcome write_member(const assembly *self, const sf_parquet_node *node)
{
    sf_packed_value head = {.kind = SF_VALUE_TEXT, .bytes = node->name.bytes};
    sf_write_value(self->writer, head, sf_parquet_text(self->schema, node->name));
    return write_node(self, node);
}

static outcome write_struct(const assembly *self, const sf_parquet_node *node)
{
    uint64_t start = sf_write_start(self->writer, SF_VALUE_STRUCT);
    const sf_parquet_node *child = node + 1;
    outcome result = ASSEMBLED;
    for (uint32_t i = 0; i < node->children && !result; i++, child = sf_parquet_sibling(child))
        result = write_member(self, child);
    sf_write_end(self->writer, start);
    return result;
}

static outcome write_media(const assembly *self, const sf_parquet_node *node)
{
    sf_leaf_reader *pair = &self->leaves[node->first_leaf];
    bool is_path_first = pair->pages.leaf->kind != SF_VALUE_BYTES;
    sf_leaf_reader *bytes = &pair[is_path_first];
    sf_leaf_reader *path = &pair[!is_path_first];
    if (!self->has_media || !has_value(bytes))
        return write_struct(self, node);
    if (path->next_level == path->count)
        return BAD_LEVELS;
    path->next_value += has_value(path);
    path->next_level++;
    sf_parquet_leaf as_media = *bytes->pages.leaf;
    as_media.kind = SF_VALUE_MEDIA;
    sf_write_leaf(self->writer, self->schema, &as_media, take_values(bytes, 1));
    return ASSEMBLED;
}

static bool has_further_item(const sf_leaf_reader *leaf, uint32_t at, const sf_parquet_node *node)
{
    return at < leaf->count && leaf->repetitions.data[at] == node->repetition;
}

static bool is_list_of_numbers(const assembly *self, const sf_parquet_node *node)
{
    return node->shape == SF_PARQUET_LIST && node[1].shape == SF_PARQUET_LEAF &&
           self->schema->leaves[node->first_leaf].element != SF_PARQUET_NO_ELEMENT;
}

/* The length of the list of numbers that comes next, or 0 if it has a null. */
static uint32_t count_numbers(const sf_leaf_reader *leaf, const sf_parquet_node *node)
{
    bool has_nulls = leaf->values.count < leaf->count;
    if (node->repetition == 1 && !has_nulls)
        return leaf->count - leaf->next_level;
    uint8_t max_definition = leaf->pages.leaf->max_definition;
    uint32_t at = leaf->next_level;
    do
        if (leaf->definitions.data[at++] != max_definition)
            return 0;
    while (has_further_item(leaf, at, node));
    return at - leaf->next_level;
}

static outcome write_items(const assembly *self, const sf_parquet_node *node, bool is_empty)
{
    sf_leaf_reader *leaf = &self->leaves[node->first_leaf];
    if (is_list_of_numbers(self, node)) {
        uint32_t count = is_empty ? 0 : count_numbers(leaf, node);
        if (is_empty || count > 0) {
            const uint8_t *items = is_empty ? NULL : take_values(leaf, count);
            sf_write_array(self->writer, leaf->pages.leaf, items, count);
            return is_empty ? pass_over(self, node, node->definition) : ASSEMBLED;
        }
    }
    bool is_map = node->shape == SF_PARQUET_MAP;
    uint64_t start = sf_write_start(self->writer, is_map ? SF_VALUE_MAP : SF_VALUE_LIST);
    if (is_empty)
        return pass_over(self, node, node->definition);
    outcome result;
    do {
        result = write_node(self, node + 1);
        if (!result && is_map)
            result = write_node(self, sf_parquet_sibling(node + 1));
    } while (!result && has_further_item(leaf, leaf->next_level, node));
    sf_write_end(self->writer, start);
    return result;
}

static outcome write_node(const assembly *self, const sf_parquet_node *node)
{
    sf_leaf_reader *leaf = &self->leaves[node->first_leaf];
    if (self->writer->bytes > SF_MAX_VALUE_BYTES)
        return TOO_LARGE;
    if (leaf->next_level == leaf->count)
        return BAD_LEVELS;
    uint8_t definition = leaf->definitions.data[leaf->next_level];
    if (definition < node->definition) {
        sf_write_head(self->writer, (sf_packed_value){.kind = SF_VALUE_NULL});
        return pass_over(self, node, definition);
    }
    switch (node->shape) {
    case SF_PARQUET_LEAF:
        return sf_write_leaf(self->writer, self->schema, leaf->pages.leaf, take_values(leaf, 1))
                   ? ASSEMBLED
                   : BAD_TEXT;
    case SF_PARQUET_STRUCT:
        return write_struct(self, node);
    case SF_PARQUET_MEDIA:
        return write_media(self, node);
    default:
        return write_items(self, node, definition == node->definition);
    }
}

static outcome write_column(const assembly *self, const sf_parquet_node *column)
{
    sf_leaf_reader *leaves = &self->leaves[column->first_leaf];
    for (uint32_t i = 0; i < column->leaf_count; i++)
        leaves[i].next_level = leaves[i].next_value = 0;
    outcome result = write_member(self, column);
    for (uint32_t i = 0; i < column->leaf_count && !result; i++)
        if (leaves[i].next_level < leaves[i].count)
            result = BAD_LEVELS;
    return !result && self->writer->bytes > SF_MAX_VALUE_BYTES ? TOO_LARGE : result;
}

static int explain(const assembly *self, const sf_parquet_node *column, outcome result,
                   sf_failure *failure)
{
    int rc = result == TOO_LARGE  ? sf_fail_row_bytes(failure)
             : result == BAD_TEXT ? sf_fail_damage(failure, "its text is not UTF-8")
                                  : sf_fail_damage(failure, "its levels contradict each other");
    sf_failure_prefix(failure, "column \"%.200s\"", sf_parquet_text(self->schema, column->name));
    return rc;
}

int sf_assemble_row(const sf_parquet_schema *schema, sf_leaf_reader *leaves,
                    sf_assembly_columns columns, sf_value_writer *writer, sf_failure *failure)
{
    const assembly self = {schema, leaves, writer, columns == SF_ASSEMBLE_SELECTED};
    uint64_t start = sf_write_start(writer, SF_VALUE_STRUCT);
    const sf_parquet_node *column = schema->nodes;
    for (uint32_t i = 0; i < schema->column_count; i++, column = sf_parquet_sibling(column)) {
        if (!(columns == SF_ASSEMBLE_SELECTED ? column->is_selected : column->is_filtered))
            continue;
        outcome result = write_column(&self, column);
        if (result)
            return explain(&self, column, result, failure);
    }
    sf_write_end(writer, start);
    return 0;
}
