#include "io/formats/parquet/offset_index.h"

#include "io/formats/parquet/chunk.h"

#include <inttypes.h>
#include <stdlib.h>

/* A valid PageLocation has three fields of at least two bytes each, and an end. */
#define MIN_LOCATION_BYTES 7

const sf_parquet_group_index *sf_parquet_indexes_find(const sf_parquet_indexes *indexes,
                                                      const sf_parquet_file *file, uint32_t group,
                                                      sf_parquet_need *need)
{
    if (group < indexes->count && indexes->groups[group])
        return indexes->groups[group];
    sf_thrift packed = sf_parquet_group_chunks(file, &file->groups[group]);
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (uint32_t i = 0; i <= file->schema.leaf_count; i++) {
        sf_range range = sf_parquet_chunk_unpack(&packed, true).index;
        start = sf_min(start, range.offset);
        end = sf_max(end, range.offset + range.bytes);
    }
    *need = (sf_parquet_need){{start, end - start}, group};
    return NULL;
}

/* Move to an OffsetIndex's list of pages, and return its length, or 0 if it cannot be valid. */
static uint32_t open_locations(const sf_parquet_chunk *chunk, const sf_view *view,
                               sf_thrift *reader)
{
    *reader = sf_thrift_open(view->data + (chunk->index.offset - view->offset), chunk->index.bytes);
    sf_thrift_field field = {0};
    if (!sf_thrift_next(reader, &field) || field.id != 1)
        return 0;
    uint32_t count = sf_thrift_structs(reader, field.type);
    return count <= chunk->index.bytes / MIN_LOCATION_BYTES ? count : 0;
}

/* Returns the number of pages with rows, or 0 if the index is not valid. A page without rows
 * becomes part of a neighbour. */
static uint32_t read_starts(const sf_parquet_chunk *chunk, uint64_t rows, const sf_view *view,
                            sf_parquet_page_start *starts)
{
    sf_thrift reader;
    uint32_t locations = open_locations(chunk, view, &reader);
    uint64_t at = chunk->range.offset;
    uint64_t end = at + chunk->range.bytes;
    uint64_t last_row = 0;
    uint32_t count = 0;
    for (uint32_t number = 0; number < locations; number++) {
        uint64_t values[3] = {0};
        for (sf_thrift_field field = {0}; sf_thrift_next(&reader, &field);) {
            if (field.id >= 1 && field.id <= 3)
                values[field.id - 1] = sf_thrift_size(&reader, field.type);
            else
                sf_thrift_skip(&reader, field.type);
        }
        uint64_t offset = values[0];
        uint64_t bytes = values[1];
        uint64_t row = values[2];
        if (reader.error || offset < at || bytes == 0 || offset + bytes > end || row < last_row ||
            row > (number ? rows : 0))
            return 0;
        if (number == 0 || (row > last_row && row < rows))
            starts[count++] = (sf_parquet_page_start){offset, (uint32_t)row, number};
        at = offset + bytes;
        last_row = row;
    }
    starts[count] = (sf_parquet_page_start){end, (uint32_t)rows, locations};
    return count;
}

/* Returns the number of entries that a group's lists can take, or 0 if indexes overlap so much
 * that they would take more memory than their bytes account for. */
static size_t count_starts(const sf_parquet_file *file, const sf_parquet_group *group,
                           const sf_view *view)
{
    sf_thrift packed = sf_parquet_group_chunks(file, group);
    size_t count = 0;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i <= file->schema.leaf_count; i++) {
        sf_parquet_chunk chunk = sf_parquet_chunk_unpack(&packed, true);
        count += open_locations(&chunk, view, &(sf_thrift){0}) + 1;
        bytes += chunk.index.bytes;
    }
    /* The lead may also be a kept leaf. */
    return bytes <= 2 * view->bytes ? count : 0;
}

static bool read_lists(const sf_parquet_file *file, const sf_parquet_group *group,
                       const sf_view *view, sf_parquet_group_index *index)
{
    sf_thrift packed = sf_parquet_group_chunks(file, group);
    uint32_t lists = file->schema.leaf_count + 1;
    sf_parquet_page_start *starts = (sf_parquet_page_start *)(index->lists + lists);
    for (uint32_t i = 0; i < lists; i++) {
        sf_parquet_chunk chunk = sf_parquet_chunk_unpack(&packed, true);
        uint32_t count = read_starts(&chunk, sf_parquet_group_rows(group), view, starts);
        if (count == 0)
            return false;
        index->lists[i] = (sf_parquet_page_list){starts, count};
        starts += count + 1;
    }
    return true;
}

static bool make_room(sf_parquet_indexes *indexes, const sf_parquet_file *file)
{
    if (indexes->groups)
        return true;
    indexes->groups = (sf_parquet_group_index **)calloc(file->profile.groups, sizeof(void *));
    if (!indexes->groups)
        return false;
    indexes->count = file->profile.groups;
    indexes->memory_bytes = indexes->count * sizeof(void *);
    return true;
}

int sf_parquet_indexes_add(sf_parquet_indexes *indexes, const sf_parquet_file *file,
                           const sf_parquet_need *need, const uint8_t *data, sf_failure *failure)
{
    if (!make_room(indexes, file))
        return sf_fail_memory(failure);
    if (indexes->groups[need->group])
        return 0;
    const sf_parquet_group *group = &file->groups[need->group];
    sf_view view = {data, need->range.offset, need->range.bytes};
    size_t starts = count_starts(file, group, &view);
    size_t bytes = sizeof(sf_parquet_group_index) + starts * sizeof(sf_parquet_page_start) +
                   (file->schema.leaf_count + 1) * sizeof(sf_parquet_page_list);
    sf_parquet_group_index *index = calloc(1, bytes);
    if (!index)
        return sf_fail_memory(failure);
    if (starts == 0 || !read_lists(file, group, &view, index)) {
        free(index);
        return sf_fail_damage(
            failure, "the offset indexes of row group %u, at offset %" PRIu64 ", are damaged",
            (unsigned)group->number, view.offset);
    }
    indexes->groups[need->group] = index;
    indexes->memory_bytes += bytes;
    return 0;
}

bool sf_parquet_indexes_skip(sf_parquet_indexes *indexes, const sf_parquet_file *file,
                             const sf_parquet_need *need)
{
    if (!make_room(indexes, file))
        return false;
    if (indexes->groups[need->group])
        return true;
    sf_parquet_group_index *index = malloc(sizeof *index);
    if (!index)
        return false;
    index->is_skipped = true;
    indexes->groups[need->group] = index;
    indexes->memory_bytes += sizeof *index;
    return true;
}

void sf_parquet_indexes_free(sf_parquet_indexes *indexes)
{
    for (uint32_t i = 0; i < indexes->count; i++)
        free(indexes->groups[i]);
    free((void *)indexes->groups);
    *indexes = (sf_parquet_indexes){0};
}
