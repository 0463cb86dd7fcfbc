#include "io/formats/parquet/pages/leaf_reader.h"

#include <inttypes.h>

#define AHEAD_LEVELS 2048

static int fail_levels(sf_failure *failure)
{
    return sf_fail_damage(failure, "its levels are damaged");
}

static int read_flat(sf_leaf_reader *reader, sf_failure *failure)
{
    sf_page_reader *pages = &reader->pages;
    int rc = sf_page_buffer_reserve(&pages->context->memory, &reader->definitions, 1, 0, failure);
    if (rc)
        return rc;
    uint8_t level = 0;
    uint8_t max_level = pages->leaf->max_definition;
    if (max_level > 0 && (!sf_rle_read_byte(&pages->definitions, &level) || level > max_level))
        return fail_levels(failure);
    *reader->definitions.data = level;
    reader->count = 1;
    reader->is_whole = true;
    pages->left--;
    return sf_page_values_read(&pages->values, level == max_level, &reader->values, failure);
}

/* Append the next `count` levels, whose repetitions have been read ahead, and add the number of
 * their values to *values. */
static int append(sf_leaf_reader *reader, uint32_t count, uint32_t *values, sf_failure *failure)
{
    sf_page_reader *pages = &reader->pages;
    sf_page_memory *memory = &pages->context->memory;
    uint32_t had = reader->count;
    int rc = sf_page_buffer_reserve(memory, &reader->repetitions, had + count, had, failure);
    if (rc == 0)
        rc = sf_page_buffer_reserve(memory, &reader->definitions, had + count, had, failure);
    if (rc)
        return rc;
    const uint8_t *repetitions = reader->ahead.data + reader->ahead_at;
    uint8_t *definitions = reader->definitions.data + had;
    if (!sf_rle_read_bytes(&pages->definitions, definitions, count))
        return fail_levels(failure);
    memcpy(reader->repetitions.data + had, repetitions, count);

    uint8_t max_definition = pages->leaf->max_definition;
    uint8_t max_repetition = pages->leaf->max_repetition;
    uint8_t is_too_high = 0;
    uint16_t defined = 0; /* A narrow sum lets the compiler handle more levels at once. */
    for (uint32_t i = 0; i < count; i++) {
        defined += definitions[i] == max_definition;
        is_too_high |= (definitions[i] > max_definition) | (repetitions[i] > max_repetition);
    }
    if (is_too_high)
        return fail_levels(failure);
    reader->count += count;
    reader->ahead_at += count;
    pages->left -= count;
    *values += defined;
    return 0;
}

static int read_ahead(sf_leaf_reader *reader, sf_failure *failure)
{
    sf_page_reader *pages = &reader->pages;
    uint32_t count = (uint32_t)sf_min(pages->left, AHEAD_LEVELS);
    int rc = sf_page_buffer_reserve(&pages->context->memory, &reader->ahead, count, 0, failure);
    if (rc)
        return rc;
    reader->ahead_at = 0;
    reader->ahead_end = count;
    return sf_rle_read_bytes(&pages->repetitions, reader->ahead.data, count) ? 0
                                                                             : fail_levels(failure);
}

/* A row ends before the next repetition level of 0, which may be in a later page. The values take
 * more memory than their levels, so they are read only once those are within the limit. */
static int read_repeated(sf_leaf_reader *reader, uint32_t max_count, sf_failure *failure)
{
    uint32_t values = 0;
    int rc = 0;
    while (rc == 0 && reader->pages.left > 0 && !reader->is_whole) {
        if (reader->ahead_at == reader->ahead_end) {
            rc = read_ahead(reader, failure);
            continue;
        }
        const uint8_t *levels = reader->ahead.data + reader->ahead_at;
        uint32_t count = reader->ahead_end - reader->ahead_at;
        bool starts_row = reader->count == 0;
        if (starts_row && *levels != 0)
            return fail_levels(failure);
        const uint8_t *next_row = memchr(levels + starts_row, 0, count - starts_row);
        if (next_row)
            count = (uint32_t)(next_row - levels);
        if (reader->count + count > max_count)
            return sf_fail(failure, SF_CAUSE_DATA,
                           "a row has more values than the limit of %" PRIu32, SF_MAX_ROW_VALUES);
        reader->is_whole = next_row != NULL;
        rc = append(reader, count, &values, failure);
    }
    return rc ? rc : sf_page_values_read(&reader->pages.values, values, &reader->values, failure);
}

int sf_leaf_reader_advance(sf_leaf_reader *reader, const sf_leaf_input *input, uint32_t max_count,
                           sf_decode_need *need, sf_failure *failure)
{
    sf_page_reader *pages = &reader->pages;
    sf_leaf_values *values = &reader->values;
    if (reader->is_whole) {
        reader->is_whole = false;
        reader->count = 0;
        values->count = values->owned = values->heap_bytes = 0;
    }
    int rc = 0;
    if (pages->left > 0) {
        rc = pages->leaf->max_repetition ? read_repeated(reader, max_count, failure)
                                         : read_flat(reader, failure);
    } else if (sf_page_reader_has_next(pages)) {
        rc = sf_leaf_values_detach(values, &pages->values, failure);
        if (rc == 0)
            rc = sf_page_reader_next(pages, input, need, failure);
    } else if (reader->count > 0) {
        reader->is_whole = true;
    } else {
        rc = sf_fail_damage(failure, "its column chunk has fewer rows than its row group");
    }
    if (rc == 0 && reader->is_whole && values->owned > 0)
        sf_leaf_values_settle(values);
    return rc;
}

void sf_leaf_reader_init(sf_leaf_reader *reader, sf_page_context *context,
                         const sf_parquet_leaf *leaf, const sf_parquet_part *part)
{
    *reader = (sf_leaf_reader){0};
    sf_page_reader_init(&reader->pages, context, leaf, part);
}

void sf_leaf_reader_free(sf_leaf_reader *reader)
{
    sf_page_memory *memory = &reader->pages.context->memory;
    sf_page_buffer_free(memory, &reader->repetitions);
    sf_page_buffer_free(memory, &reader->definitions);
    sf_page_buffer_free(memory, &reader->ahead);
    sf_leaf_values_free(&reader->values, memory);
    sf_page_reader_free(&reader->pages);
}
