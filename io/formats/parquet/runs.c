#include "io/formats/parquet/runs.h"

#include "io/formats/parquet/chunk.h"

#include <stdlib.h>

__extension__ typedef unsigned __int128 uint128;

/* The runs of one group. */
typedef struct {
    const sf_parquet_file *file;
    const sf_parquet_group *group;
    const sf_parquet_page_list *lead; /* NULL if the group is one run */
    sf_range lead_range;
    uint32_t count;
} group_runs;

typedef struct {
    uint64_t first_row, position;
} run_start;

static uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    return (uint64_t)((uint128)value * numerator / denominator);
}

/* The position of a byte of the groups, when those are laid end to end. */
static uint64_t stretch(const sf_parquet_file *file, uint64_t offset)
{
    return scale(offset, file->file_bytes, file->groups[file->profile.groups].start);
}

static uint32_t group_of_row(const sf_parquet_file *file, uint64_t row)
{
    uint32_t low = 0;
    for (uint32_t high = file->profile.groups; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(file->groups[middle].first_row <= row ? &low : &high) = middle;
    }
    return low;
}

/* The first group that does not end before `position`, or the number of groups. */
static uint32_t group_from(const sf_parquet_file *file, uint64_t position)
{
    uint32_t low = 0;
    for (uint32_t high = file->profile.groups; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (stretch(file, file->groups[middle + 1].start - 1) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t page_of_row(const sf_parquet_page_list *list, uint64_t row)
{
    uint32_t low = 0;
    for (uint32_t high = list->count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(list->starts[middle].first_row <= row ? &low : &high) = middle;
    }
    return low;
}

/* Returns false if the group's index is needed. */
static bool open_runs(const sf_parquet_file *file, const sf_parquet_indexes *indexes, uint32_t nth,
                      group_runs *runs, sf_parquet_need *need)
{
    *runs = (group_runs){.file = file, .group = &file->groups[nth], .count = 1};
    if (!runs->group->is_split)
        return true;
    const sf_parquet_group_index *index = sf_parquet_indexes_find(indexes, file, nth, need);
    if (index && !index->is_skipped) {
        sf_thrift packed = sf_parquet_group_chunks(file, runs->group);
        runs->lead_range = sf_parquet_chunk_unpack(&packed, true).range;
        runs->lead = &index->lists[0];
        runs->count = runs->lead->count;
    }
    return index != NULL;
}

static run_start run_at(const group_runs *runs, uint32_t nth)
{
    const sf_parquet_group *group = runs->group;
    uint64_t group_bytes = group[1].start - group->start;
    if (!runs->lead)
        return (run_start){group->first_row, stretch(runs->file, group->start + group_bytes / 2)};
    /* The first run takes in the dictionary, which lies before its page. */
    const sf_parquet_page_start *page = &runs->lead->starts[nth];
    uint64_t start = nth ? page->offset - runs->lead_range.offset : 0;
    uint64_t end = page[1].offset - runs->lead_range.offset;
    uint64_t middle = scale(group_bytes, start + end, 2 * runs->lead_range.bytes);
    return (run_start){group->first_row + page->first_row,
                       stretch(runs->file, group->start + middle)};
}

/* Find the first run at or after `position`, or else the ends of the file. Returns false if an
 * index is needed. */
static bool find_run(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                     uint64_t position, run_start *run, sf_parquet_need *need)
{
    for (uint32_t group = group_from(file, position); group < file->profile.groups; group++) {
        group_runs runs;
        if (!open_runs(file, indexes, group, &runs, need))
            return false;
        uint32_t low = 0;
        for (uint32_t high = runs.count; low < high;) {
            uint32_t middle = low + (high - low) / 2;
            if (run_at(&runs, middle).position < position)
                low = middle + 1;
            else
                high = middle;
        }
        if (low < runs.count) {
            *run = run_at(&runs, low);
            return true;
        }
    }
    *run = (run_start){file->rows, file->file_bytes};
    return true;
}

int sf_parquet_window_between(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                              uint64_t start, uint64_t end, sf_parquet_window *window,
                              sf_parquet_need *need)
{
    run_start first;
    run_start next;
    if (!find_run(file, indexes, start, &first, need) || !find_run(file, indexes, end, &next, need))
        return SF_PARQUET_NEED_INDEX;
    *window = (sf_parquet_window){first.first_row, next.first_row - first.first_row, end};
    return 0;
}

int sf_parquet_window_from(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                           uint64_t offset, uint64_t min_bytes, sf_parquet_window *window,
                           sf_parquet_need *need)
{
    run_start first;
    run_start next;
    if (!find_run(file, indexes, offset, &first, need))
        return SF_PARQUET_NEED_INDEX;
    uint64_t end = sf_max(offset + sf_min(min_bytes, file->file_bytes), first.position + 1);
    if (!find_run(file, indexes, end, &next, need))
        return SF_PARQUET_NEED_INDEX;
    *window = (sf_parquet_window){first.first_row, next.first_row - first.first_row, next.position};
    return 0;
}

int sf_parquet_run_of(const sf_parquet_file *file, const sf_parquet_indexes *indexes, uint64_t row,
                      sf_parquet_window *run, uint64_t *position, sf_parquet_need *need)
{
    group_runs runs;
    if (!open_runs(file, indexes, group_of_row(file, row), &runs, need))
        return SF_PARQUET_NEED_INDEX;
    uint32_t nth = runs.lead ? page_of_row(runs.lead, row - runs.group->first_row) : 0;
    *position = run_at(&runs, nth).position;
    return sf_parquet_window_from(file, indexes, *position, 1, run, need);
}

/* Narrow a part to the pages that have the slice's rows. Returns the rows of those pages. */
static uint64_t cut_part(sf_parquet_part *part, const sf_parquet_chunk *chunk,
                         const sf_parquet_page_list *list, uint64_t rows)
{
    const sf_parquet_page_start *first = &list->starts[page_of_row(list, part->skip_rows)];
    const sf_parquet_page_start *end =
        &list->starts[page_of_row(list, part->skip_rows + rows - 1) + 1];
    uint64_t start = chunk->range.offset;
    if (first > list->starts) {
        part->dictionary = (sf_range){start, list->starts->offset - start};
        /* Writers fall back from the dictionary once, so the pages that use it come first. */
        part->needs_dictionary = part->dictionary.bytes && first->number < chunk->dictionary_pages;
        start = first->offset;
    }
    part->pages = (sf_range){start, end->offset - start};
    part->skip_rows -= first->first_row;
    if (part->pages.bytes < chunk->range.bytes)
        part->values = 0;
    return end->first_row - first->first_row;
}

static uint64_t name_bytes(const sf_parquet_node *node)
{
    return sizeof(sf_packed_value) + sf_round_up(sf_min(node->name.bytes, 256), SF_VALUE_ALIGNMENT);
}

/* Estimate what one leaf adds to a slice's records, from the share of its chunk that it takes. */
static uint64_t estimate_leaf(const sf_parquet_leaf *leaf, const sf_parquet_chunk *chunk,
                              uint64_t stored_bytes, uint64_t rows)
{
    uint64_t values =
        leaf->max_repetition ? scale(chunk->values, stored_bytes, chunk->range.bytes) : rows;
    uint64_t head_bytes = sizeof(sf_packed_value) + (leaf->max_repetition ? 16 : 0);
    if (leaf->type == SF_PARQUET_BYTE_ARRAY)
        return values * head_bytes + scale(chunk->plain_bytes, stored_bytes, chunk->range.bytes);
    /* Numbers in a list are usually packed. */
    if (leaf->max_repetition && leaf->element != SF_PARQUET_NO_ELEMENT)
        return values * (leaf->type == SF_PARQUET_INT64 || leaf->type == SF_PARQUET_DOUBLE ? 8 : 4);
    uint64_t value_bytes = sf_clamp(leaf->fixed_bytes, 8, 4096) + leaf->zone.bytes;
    return values * (head_bytes + sf_round_up(value_bytes, SF_VALUE_ALIGNMENT));
}

/* The size of a record's head and of the names that every row has. */
static uint64_t row_overhead(const sf_parquet_schema *schema)
{
    uint64_t bytes = sizeof(sf_record);
    for (uint32_t i = 0; i < schema->node_count;) {
        const sf_parquet_node *node = &schema->nodes[i];
        if (node->is_selected)
            bytes += name_bytes(node) + (node->children ? sizeof(sf_packed_value) : 0);
        i += 1 + (node->shape == SF_PARQUET_STRUCT ? 0 : node->descendants);
    }
    return bytes;
}

/* Fill in the parts and the estimate of a slice. Returns false if an index is needed. */
static bool plan_slice(const sf_parquet_file *file, const sf_parquet_indexes *indexes, uint32_t nth,
                       sf_parquet_slice *slice, sf_parquet_part *parts, sf_parquet_need *need)
{
    const sf_parquet_group *group = &file->groups[nth];
    const sf_parquet_group_index *index = NULL;
    if (group->is_split && slice->rows < sf_parquet_group_rows(group) &&
        !(index = sf_parquet_indexes_find(indexes, file, nth, need)))
        return false;
    sf_thrift packed = sf_parquet_group_chunks(file, group);
    if (group->is_split)
        sf_parquet_chunk_unpack(&packed, true);
    for (uint32_t i = 0; i < file->schema.leaf_count; i++) {
        sf_parquet_chunk chunk = sf_parquet_chunk_unpack(&packed, group->is_split);
        sf_parquet_part *part = &parts[i];
        *part = (sf_parquet_part){
            .pages = chunk.range,
            .skip_rows = slice->first_row - group->first_row,
            .values = chunk.values,
            .codec = (uint8_t)chunk.codec,
        };
        uint64_t rows = index && !index->is_skipped
                            ? cut_part(part, &chunk, &index->lists[i + 1], slice->rows)
                            : sf_parquet_group_rows(group);
        const sf_parquet_leaf *leaf = &file->schema.leaves[i];
        uint64_t stored_bytes = scale(part->pages.bytes, slice->rows, rows);
        uint64_t bytes =
            leaf->is_selected ? estimate_leaf(leaf, &chunk, stored_bytes, slice->rows) : 0;
        slice->decoded_bytes = sf_min(slice->decoded_bytes + bytes, SF_PARQUET_MAX_DECODED_BYTES);
    }
    return true;
}

int sf_parquet_slices_plan(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                           uint64_t first_row, uint64_t rows, sf_parquet_slices *slices,
                           sf_parquet_need *need, sf_failure *failure)
{
    *slices = (sf_parquet_slices){0};
    if (rows == 0)
        return 0;
    uint32_t first = group_of_row(file, first_row);
    uint32_t count = group_of_row(file, first_row + rows - 1) - first + 1;
    size_t leaves = file->schema.leaf_count;
    sf_parquet_slice *items = malloc(count * (sizeof *items + leaves * sizeof(sf_parquet_part)));
    if (!items)
        return sf_fail_memory(failure);
    sf_parquet_part *parts = (sf_parquet_part *)(items + count);
    uint64_t row_bytes = row_overhead(&file->schema);
    for (uint32_t i = 0; i < count; i++, parts += leaves) {
        const sf_parquet_group *group = &file->groups[first + i];
        uint64_t start = sf_max(first_row, group->first_row);
        uint64_t end = sf_min(first_row + rows, group[1].first_row);
        items[i] = (sf_parquet_slice){
            .first_row = start,
            .rows = end - start,
            .group = group->number,
            .decoded_bytes = (end - start) * row_bytes,
            .parts = parts,
        };
        if (!plan_slice(file, indexes, first + i, &items[i], parts, need)) {
            free(items);
            return SF_PARQUET_NEED_INDEX;
        }
    }
    *slices = (sf_parquet_slices){items, count};
    return 0;
}
