#include "io/formats/parquet/schema_builder.h"

#include "io/base/vector.h"
#include "io/formats/jsonl/json_values.h"
#include "io/formats/parquet/arrow_schema.h"
#include "io/formats/parquet/element.h"
#include "io/formats/values/filter.h"

/* A walk over the elements of one kept column, whose numbers of children have been checked. */
typedef struct {
    sf_schema_builder *builder;
    const sf_parquet_element *top, *next;
    uint32_t column, file_leaf;
    bool is_selected, is_filtered;
    sf_failure *failure;
} column_walk;

typedef struct {
    unsigned definition, repetition, depth;
} levels;

static bool add_text(sf_schema_builder *builder, sf_thrift_text text, sf_parquet_name *name)
{
    size_t at = builder->text_bytes;
    if (!sf_vector_reserve(&builder->text, &builder->text_capacity, at + text.bytes + 1, 1))
        return false;
    memcpy(builder->text + at, text.data, text.bytes);
    builder->text[at + text.bytes] = '\0';
    builder->text_bytes += text.bytes + 1;
    *name = (sf_parquet_name){(uint32_t)at, text.bytes};
    return true;
}

static int refuse(const column_walk *walk, const char *reason)
{
    return sf_fail(walk->failure, SF_CAUSE_DATA, "column '%.*s' %s; " SF_PARQUET_COLUMN_REMEDY,
                   (int)sf_min(walk->top->name.bytes, 200), walk->top->name.data, reason);
}

static int open_node(column_walk *walk, const sf_parquet_element *element, sf_parquet_shape shape,
                     levels at, sf_parquet_node **node)
{
    _Static_assert(SF_PARQUET_MAX_DEPTH == 60, "the message names the limit");
    if (at.depth > SF_PARQUET_MAX_DEPTH || at.definition > SF_PARQUET_MAX_DEPTH)
        return refuse(walk, "is nested deeper than the limit of 60 levels");
    sf_thrift_text name = element->name;
    if (memchr(name.data, '\0', name.bytes) || !sf_is_utf8(name.data, name.bytes))
        return refuse(walk, "has a name that is not UTF-8 text");
    sf_schema_builder *builder = walk->builder;
    *node = &builder->nodes[builder->node_count++];
    **node = (sf_parquet_node){
        .first_leaf = builder->leaf_count,
        .shape = (uint8_t)shape,
        .definition = (uint8_t)at.definition,
        .repetition = (uint8_t)at.repetition,
        .is_selected = walk->is_selected,
        .is_filtered = walk->is_filtered,
    };
    return add_text(builder, name, &(*node)->name) ? 0 : sf_fail_memory(walk->failure);
}

static void close_node(const column_walk *walk, sf_parquet_node *node, uint64_t children)
{
    const sf_schema_builder *builder = walk->builder;
    node->children = (uint32_t)children;
    node->descendants = (uint32_t)(builder->nodes + builder->node_count - node - 1);
    node->leaf_count = builder->leaf_count - node->first_leaf;
}

static int add_leaf(column_walk *walk, const sf_parquet_element *element, levels at)
{
    sf_schema_builder *builder = walk->builder;
    sf_parquet_node *node;
    int rc = open_node(walk, element, SF_PARQUET_LEAF, at, &node);
    if (rc < 0)
        return rc;
    sf_parquet_leaf leaf = {
        .column = walk->column,
        .zone = {.at = node->name.at + node->name.bytes},
        .max_definition = (uint8_t)at.definition,
        .max_repetition = (uint8_t)at.repetition,
        .is_selected = walk->is_selected,
        .is_filtered = walk->is_filtered,
    };
    if (!sf_parquet_element_describe(element, &leaf))
        return refuse(walk, "has a type that is not known");
    bool is_utc = leaf.kind == SF_VALUE_TIMESTAMP && element->logical.is_utc;
    if (is_utc && !add_text(builder, (sf_thrift_text){"UTC", 3}, &leaf.zone))
        return sf_fail_memory(walk->failure);
    builder->file_leaves[builder->leaf_count] = walk->file_leaf++;
    builder->leaves[builder->leaf_count++] = leaf;
    close_node(walk, node, 0);
    return 0;
}

static bool is_flat_leaf(const sf_schema_builder *builder, const sf_parquet_node *node,
                         const char *name, sf_value_kind kind)
{
    const sf_parquet_leaf *leaf = &builder->leaves[node->first_leaf];
    return node->shape == SF_PARQUET_LEAF && strcmp(builder->text + node->name.at, name) == 0 &&
           ((leaf->kind == kind && leaf->type == SF_PARQUET_BYTE_ARRAY) ||
            (leaf->kind == SF_VALUE_NULL && kind == SF_VALUE_TEXT));
}

/* The Hub stores images, sounds and videos as struct<bytes: binary, path: string>. A writer that
 * infers types gives `path` the type null if no row has one. */
static bool is_media(const sf_schema_builder *builder, const sf_parquet_node *node)
{
    if (node->children != 2 || node->descendants != 2)
        return false;
    bool is_reversed = is_flat_leaf(builder, node + 2, "bytes", SF_VALUE_BYTES);
    return is_flat_leaf(builder, node + 1 + is_reversed, "bytes", SF_VALUE_BYTES) &&
           is_flat_leaf(builder, node + 2 - is_reversed, "path", SF_VALUE_TEXT);
}

static int add_field(column_walk *walk, levels at);
static int add_value(column_walk *walk, const sf_parquet_element *element, levels at);

static int add_fields(column_walk *walk, uint64_t count, levels at)
{
    int rc = 0;
    for (uint64_t i = 0; i < count && rc == 0; i++)
        rc = add_field(walk, at);
    return rc;
}

static int add_struct(column_walk *walk, const sf_parquet_element *group, levels at)
{
    if (group->children == 0)
        return refuse(walk, "has a struct without members");
    sf_parquet_node *node;
    int rc = open_node(walk, group, SF_PARQUET_STRUCT, at, &node);
    at.depth++;
    if (rc < 0 || (rc = add_fields(walk, group->children, at)) < 0)
        return rc;
    close_node(walk, node, group->children);
    if (is_media(walk->builder, node))
        node->shape = SF_PARQUET_MEDIA;
    return 0;
}

/* Add a list or map for a repeated element, which the walk has just passed. An item is the next
 * `fields` fields, or the element itself if that is 0. */
static int add_repeated(column_walk *walk, const sf_parquet_element *named, uint64_t fields,
                        levels at)
{
    const sf_parquet_element *repeated = walk->next - 1;
    sf_parquet_node *node;
    at.repetition++;
    int rc = open_node(walk, named, fields == 2 ? SF_PARQUET_MAP : SF_PARQUET_LIST, at, &node);
    if (rc < 0)
        return rc;
    at.definition++;
    at.depth++;
    rc = fields ? add_fields(walk, fields, at) : add_value(walk, repeated, at);
    close_node(walk, node, sf_max(fields, 1));
    return rc;
}

/* Older writers leave out the middle one of a list's three levels. The format tells their lists by
 * these signs. */
static bool is_item_itself(const sf_parquet_element *list, const sf_parquet_element *repeated)
{
    if (repeated->children != 1 || repeated[1].repetition == SF_PARQUET_REPEATED)
        return true;
    sf_thrift_text name = repeated->name;
    uint32_t stem = list->name.bytes;
    return sf_thrift_text_is(name, "array") ||
           (name.bytes > stem && memcmp(name.data, list->name.data, stem) == 0 &&
            sf_thrift_text_is((sf_thrift_text){name.data + stem, name.bytes - stem}, "_tuple"));
}

/* Add the element that the walk has just passed. Its repetition has been taken into `at`. */
static int add_value(column_walk *walk, const sf_parquet_element *element, levels at)
{
    int32_t logical = element->logical.type;
    if (element->is_leaf)
        return add_leaf(walk, element, at);
    if (logical == SF_LOGICAL_VARIANT)
        return refuse(walk, "has the type VARIANT, which is not supported");
    if (logical != SF_LOGICAL_LIST && logical != SF_LOGICAL_MAP)
        return add_struct(walk, element, at);

    if (element->children != 1 || walk->next->repetition != SF_PARQUET_REPEATED)
        return refuse(walk, "has a list or map whose schema is not valid");
    const sf_parquet_element *repeated = walk->next++;
    if (logical == SF_LOGICAL_LIST)
        return add_repeated(walk, element, is_item_itself(element, repeated) ? 0 : 1, at);
    if (repeated->children != 1 && repeated->children != 2)
        return refuse(walk, "has a map whose schema is not valid");
    /* A map without values becomes the list of its keys. */
    return add_repeated(walk, element, repeated->children, at);
}

static int add_field(column_walk *walk, levels at)
{
    const sf_parquet_element *element = walk->next++;
    if (element->repetition > SF_PARQUET_REPEATED)
        return refuse(walk, "has a repetition that is not known");
    if (element->repetition == SF_PARQUET_REPEATED)
        return add_repeated(walk, element, 0, at);
    at.definition += element->repetition == SF_PARQUET_OPTIONAL;
    return add_value(walk, element, at);
}

/* Returns the element after a column's last, or NULL if the list ends before that. */
static const sf_parquet_element *pass_column(const sf_parquet_element *element,
                                             const sf_parquet_element *end, uint32_t *leaves)
{
    for (uint64_t open = 1; open > 0; open--, element++) {
        if (element == end || element->children > SF_PARQUET_MAX_NODES)
            return NULL;
        open += element->children;
        *leaves += element->is_leaf;
    }
    return element;
}

static int add_names(sf_schema_builder *builder, const sf_parquet_element *root,
                     const sf_parquet_element *end, sf_failure *failure)
{
    const sf_parquet_element *top = root + 1;
    for (; top && top < end; top = pass_column(top, end, &builder->file_leaf_count)) {
        sf_thrift_text name = {top->name.data, (uint32_t)strnlen(top->name.data, top->name.bytes)};
        if (!add_text(builder, name, &(sf_parquet_name){0}))
            return sf_fail_memory(failure);
        builder->name_count++;
    }
    if (!top || builder->name_count != root->children)
        return sf_fail_damage(failure, "the Parquet footer is damaged: its schema is not a tree");
    return 0;
}

static bool selects(const sf_parquet_selection *selection, sf_thrift_text name)
{
    for (uint32_t i = 0; i < selection->field_count; i++) {
        if (sf_thrift_text_is(name, selection->fields[i]))
            return true;
    }
    return selection->field_count == 0;
}

static int add_columns(sf_schema_builder *builder, const sf_parquet_element *root,
                       const sf_parquet_element *end, const sf_parquet_selection *selection,
                       sf_failure *failure)
{
    uint32_t file_leaf = 0;
    for (const sf_parquet_element *top = root + 1; top && top < end;
         top = pass_column(top, end, &file_leaf)) {
        column_walk walk = {
            .builder = builder,
            .top = top,
            .next = top,
            .column = builder->node_count,
            .file_leaf = file_leaf,
            .is_selected = selects(selection, top->name),
            .is_filtered = sf_filter_reads(selection->filter, top->name.data, top->name.bytes),
            .failure = failure,
        };
        if (!walk.is_selected && !walk.is_filtered)
            continue;
        int rc = add_field(&walk, (levels){.depth = 1});
        if (rc < 0)
            return rc;
        builder->column_count++;
    }
    return 0;
}

int sf_schema_builder_read(sf_schema_builder *builder, sf_thrift *reader, sf_thrift_type type,
                           const sf_parquet_selection *selection, sf_failure *failure)
{
    size_t count = sf_thrift_structs(reader, type);
    if (count == 0) {
        sf_thrift_fail(reader, SF_THRIFT_INVALID);
        return 0;
    }
    if (count > SF_PARQUET_MAX_NODES)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the Parquet schema has %zu columns and groups, and the limit is %d", count,
                       SF_PARQUET_MAX_NODES);
    /* A repeated element gives two nodes: a list, and its item. */
    builder->nodes = malloc(2 * count * sizeof *builder->nodes);
    builder->leaves = malloc(count * sizeof *builder->leaves);
    builder->file_leaves = malloc(count * sizeof *builder->file_leaves);
    sf_parquet_element *elements = malloc(count * sizeof *elements);
    bool has_memory = builder->nodes && builder->leaves && builder->file_leaves && elements;
    int rc = has_memory ? 0 : sf_fail_memory(failure);
    for (size_t i = 0; rc == 0 && i < count; i++)
        elements[i] = sf_parquet_element_read(reader);
    if (rc == 0 && !reader->error)
        rc = add_names(builder, elements, elements + count, failure);
    if (rc == 0 && !reader->error)
        rc = add_columns(builder, elements, elements + count, selection, failure);
    free(elements);
    return rc;
}

int sf_schema_builder_take_arrow(sf_schema_builder *builder, sf_thrift_text base64,
                                 sf_failure *failure)
{
    sf_arrow_leaf *all = sf_arrow_schema_leaves(base64, builder->file_leaf_count);
    bool has_memory = all != NULL;
    for (uint32_t i = 0; has_memory && i < builder->leaf_count; i++) {
        sf_parquet_leaf *leaf = &builder->leaves[i];
        const sf_arrow_leaf *arrow = &all[builder->file_leaves[i]];
        if (arrow->is_duration && leaf->element == SF_ELEMENT_INT64) {
            leaf->kind = SF_VALUE_DURATION;
            leaf->detail = arrow->decimals;
            leaf->element = SF_PARQUET_NO_ELEMENT;
        } else if (arrow->zone.bytes && leaf->zone.bytes) {
            has_memory = add_text(builder, arrow->zone, &leaf->zone);
        }
    }
    free(all);
    return has_memory ? 0 : sf_fail_memory(failure);
}

sf_parquet_schema sf_schema_builder_view(const sf_schema_builder *builder)
{
    return (sf_parquet_schema){
        .nodes = builder->nodes,
        .leaves = builder->leaves,
        .text = builder->text,
        .node_count = builder->node_count,
        .leaf_count = builder->leaf_count,
        .column_count = builder->column_count,
    };
}

void sf_schema_builder_free(sf_schema_builder *builder)
{
    free(builder->nodes);
    free(builder->leaves);
    free(builder->file_leaves);
    free(builder->text);
    *builder = (sf_schema_builder){0};
}
