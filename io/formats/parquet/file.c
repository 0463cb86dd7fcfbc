#include "io/formats/parquet/file.h"

#include "io/formats/parquet/chunk.h"

#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>

/* The encoded form is this head, the file without its pointers, and the arrays as they lie in
 * memory. So the version must change with any of their types, and with the rule for splitting. */
typedef struct {
    char version[4];
    uint32_t checksum;
} encoded_head;

#define VERSION "SFP1"

_Static_assert(sizeof(sf_parquet_file) == 136 && sizeof(sf_parquet_group) == 24 &&
                   sizeof(sf_parquet_node) == 32 && sizeof(sf_parquet_leaf) == 28,
               "the encoded form needs a new version");

/* Where the arrays lie after the file itself. The groups come first. */
typedef struct {
    size_t nodes, leaves, text, chunks, end;
} layout;

static layout layout_of(const sf_parquet_file *file)
{
    layout at = {.nodes = (file->profile.groups + (size_t)1) * sizeof(sf_parquet_group)};
    at.leaves = at.nodes + file->schema.node_count * sizeof(sf_parquet_node);
    at.text = at.leaves + file->schema.leaf_count * sizeof(sf_parquet_leaf);
    at.chunks = at.text + file->text_bytes;
    at.end = at.chunks + file->chunks_bytes;
    return at;
}

static sf_parquet_file *allocate(const sf_parquet_file *like)
{
    layout at = layout_of(like);
    sf_parquet_file *file = malloc(sizeof *file + at.end);
    if (!file)
        return NULL;
    const uint8_t *arrays = (const uint8_t *)(file + 1);
    *file = *like;
    file->groups = (const void *)arrays;
    file->schema.nodes = (const void *)(arrays + at.nodes);
    file->schema.leaves = (const void *)(arrays + at.leaves);
    file->names = file->schema.text = (const char *)arrays + at.text;
    file->chunks = arrays + at.chunks;
    return file;
}

static void copy_array(sf_parquet_file *file, size_t start, size_t end, const void *array)
{
    if (start < end)
        memcpy((uint8_t *)(file + 1) + start, array, end - start);
}

sf_parquet_file *sf_parquet_file_copy(const sf_parquet_file *file)
{
    sf_parquet_file *copy = allocate(file);
    if (!copy)
        return NULL;
    layout at = layout_of(file);
    copy_array(copy, 0, at.nodes, file->groups);
    copy_array(copy, at.nodes, at.leaves, file->schema.nodes);
    copy_array(copy, at.leaves, at.text, file->schema.leaves);
    copy_array(copy, at.text, at.chunks, file->schema.text);
    copy_array(copy, at.chunks, at.end, file->chunks);
    return copy;
}

void sf_parquet_file_free(sf_parquet_file *file)
{
    free(file);
}

size_t sf_parquet_file_memory_bytes(const sf_parquet_file *file)
{
    return sizeof *file + layout_of(file).end;
}

bool sf_parquet_file_has_column(const sf_parquet_file *file, const char *name)
{
    const char *own = file->names;
    for (uint32_t i = 0; i < file->name_count; i++, own += strlen(own) + 1) {
        if (strcmp(own, name) == 0)
            return true;
    }
    return false;
}

void sf_parquet_file_list_columns(const sf_parquet_file *file, char *text, size_t text_bytes)
{
    const char *name = file->names;
    size_t used = 0;
    *text = '\0';
    for (uint32_t i = 0; i < file->name_count; i++, name += strlen(name) + 1) {
        bool fits = used + strlen(name) + sizeof ", , ..." <= text_bytes;
        snprintf(text + used, text_bytes - used, "%s%s", i ? ", " : "", fits ? name : "...");
        if (!fits)
            return;
        used += strlen(text + used);
    }
}

sf_parquet_extent sf_parquet_file_measure(const sf_parquet_file *file, uint64_t *leaf_bytes)
{
    const sf_parquet_group *end = file->groups + file->profile.groups;
    sf_parquet_extent extent = {.other_bytes = file->file_bytes - end->start};
    uint64_t at = 0;
    for (const sf_parquet_group *group = file->groups; group < end; group++) {
        sf_thrift packed = sf_parquet_group_chunks(file, group);
        if (group->is_split)
            sf_parquet_chunk_unpack(&packed, true);
        for (uint32_t i = 0; i < file->schema.leaf_count; i++) {
            sf_range range = sf_parquet_chunk_unpack(&packed, group->is_split).range;
            bool continues = at > 0 && range.offset - at <= SF_KIB;
            extent.ranges += !continues;
            extent.joins += continues && i == 0;
            extent.filter_bytes += file->schema.leaves[i].is_filtered ? range.bytes : 0;
            at = range.offset + range.bytes;
            if (leaf_bytes)
                leaf_bytes[i] += range.bytes;
        }
    }
    return extent;
}

uint8_t *sf_parquet_file_encode(const sf_parquet_file *file, size_t *bytes)
{
    size_t body_bytes = sf_parquet_file_memory_bytes(file);
    encoded_head *head = malloc(sizeof *head + body_bytes);
    if (!head)
        return NULL;
    sf_parquet_file *body = memcpy(head + 1, file, body_bytes);
    body->groups = NULL;
    body->schema.nodes = NULL;
    body->schema.leaves = NULL;
    body->names = body->schema.text = NULL;
    body->chunks = NULL;
    memcpy(head->version, VERSION, sizeof head->version);
    head->checksum = crc32_gzip_refl(0, (const uint8_t *)body, body_bytes);
    *bytes = sizeof *head + body_bytes;
    return (uint8_t *)head;
}

sf_parquet_file *sf_parquet_file_decode(const uint8_t *data, size_t bytes)
{
    encoded_head head;
    sf_parquet_file stored;
    if (bytes < sizeof head + sizeof stored)
        return NULL;
    const uint8_t *body = data + sizeof head;
    size_t body_bytes = bytes - sizeof head;
    memcpy(&head, data, sizeof head);
    memcpy(&stored, body, sizeof stored);
    if (memcmp(head.version, VERSION, sizeof head.version) != 0 ||
        head.checksum != crc32_gzip_refl(0, body, body_bytes) ||
        body_bytes != sf_parquet_file_memory_bytes(&stored))
        return NULL;
    sf_parquet_file *file = allocate(&stored);
    if (file)
        copy_array(file, 0, body_bytes - sizeof stored, body + sizeof stored);
    return file;
}
