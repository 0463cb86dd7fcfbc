/* The input is the size of a footer in two bytes, that footer, and the start of a large file, where
 * offset indexes may lie. So groups can be large enough to be split, though their pages are absent.
 */
#include "io/formats/parquet/footer.h"
#include "io/formats/parquet/runs.h"
#include "tests/fuzz/target.h"

#define FILE_BYTES (100 * SF_MIB)
#define PIECE_BYTES (7 * SF_MIB)

typedef struct {
    sf_parquet_file *file;
    sf_parquet_indexes indexes;
    sf_parquet_need need;
    sf_view start;
    bool is_out_of_memory;
} reading;

/* Answers a call's need, if it has one. Returns whether the call should be repeated. */
static bool supply(reading *self, int rc)
{
    self->is_out_of_memory |= rc < 0;
    if (rc != SF_PARQUET_NEED_INDEX)
        return false;
    sf_range range = self->need.range;
    insist(range.bytes > 0 && range.bytes <= 16 * SF_MIB);
    insist(range.offset + range.bytes <= FILE_BYTES);
    sf_failure failure;
    if (sf_view_holds(&self->start, range.offset, range.bytes) &&
        went_well(sf_parquet_indexes_add(&self->indexes, self->file, &self->need,
                                         self->start.data + range.offset, &failure),
                  &failure))
        return true;
    self->is_out_of_memory |= !sf_parquet_indexes_skip(&self->indexes, self->file, &self->need);
    return !self->is_out_of_memory;
}

static void check_slices(reading *self, const sf_parquet_window *window)
{
    sf_parquet_slices slices;
    sf_failure failure;
    while (supply(self, sf_parquet_slices_plan(self->file, &self->indexes, window->first_row,
                                               window->rows, &slices, &self->need, &failure)))
        ;
    uint64_t row = window->first_row;
    for (uint32_t i = 0; i < slices.count; i++) {
        const sf_parquet_slice *slice = &slices.items[i];
        insist(slice->first_row == row && slice->rows > 0);
        row += slice->rows;
        for (uint32_t leaf = 0; leaf < self->file->schema.leaf_count; leaf++) {
            const sf_parquet_part *part = &slice->parts[leaf];
            insist(part->pages.bytes > 0 && part->pages.bytes <= FILE_BYTES - part->pages.offset);
            insist(part->dictionary.offset + part->dictionary.bytes <= part->pages.offset);
            insist(part->pages.offset < FILE_BYTES && part->skip_rows <= slice->first_row);
        }
    }
    insist(self->is_out_of_memory || row == window->first_row + window->rows);
    free(slices.items);
}

static void check_run(reading *self, uint64_t row, uint64_t start, uint64_t end)
{
    sf_parquet_window run;
    uint64_t position;
    while (supply(self,
                  sf_parquet_run_of(self->file, &self->indexes, row, &run, &position, &self->need)))
        ;
    insist(self->is_out_of_memory ||
           (row - run.first_row < run.rows && position >= start && position < end));
}

/* The windows must have every row once, whether the file is cut or read whole. */
static void check_windows(reading *self, bool is_cut)
{
    uint64_t row = 0;
    for (uint64_t at = 0; at < FILE_BYTES && !self->is_out_of_memory;) {
        sf_parquet_window window;
        uint64_t end = sf_min(at + PIECE_BYTES, FILE_BYTES);
        while (supply(self, is_cut ? sf_parquet_window_between(self->file, &self->indexes, at, end,
                                                               &window, &self->need)
                                   : sf_parquet_window_from(self->file, &self->indexes, at,
                                                            PIECE_BYTES, &window, &self->need)))
            ;
        if (self->is_out_of_memory)
            return;
        insist(window.first_row == row && window.next_start >= end);
        check_slices(self, &window);
        row += window.rows;
        if (window.rows > 0)
            check_run(self, row - 1, at, window.next_start);
        at = window.next_start;
    }
    insist(self->is_out_of_memory || row == self->file->rows);
}

/* Returns the file as it comes back from the cache, or NULL if memory is short. */
static sf_parquet_file *through_cache(const sf_parquet_file *file)
{
    size_t bytes;
    uint8_t *encoded = sf_parquet_file_encode(file, &bytes);
    if (!encoded)
        return NULL;
    sf_parquet_file *decoded = sf_parquet_file_decode(encoded, bytes);
    insist(!sf_parquet_file_decode(encoded, bytes - 1));
    encoded[file->rows % bytes] ^= 1;
    insist(!sf_parquet_file_decode(encoded, bytes));
    free(encoded);
    return decoded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (bytes < 2)
        return 0;
    size_t footer_bytes = sf_min(data[0] + 256U * data[1], bytes - 2);
    const sf_parquet_selection selection = {(const char *[]){"b"}, bytes % 2, NULL};
    sf_parquet_file *file;
    sf_failure failure;
    int rc = sf_parquet_file_parse(data + 2, footer_bytes, FILE_BYTES, &selection, &file, &failure);
    if (!went_well(rc, &failure))
        return 0;
    char names[20];
    sf_parquet_file_list_columns(file, names, sizeof names);
    for (uint32_t leaf = 0; leaf < file->schema.leaf_count; leaf++)
        insist(sf_parquet_file_has_column(file, sf_parquet_column_of(&file->schema, leaf)));
    reading self = {.file = through_cache(file),
                    .start = {data + 2 + footer_bytes, 0, bytes - 2 - footer_bytes}};
    sf_parquet_file_free(file);
    if (self.file) {
        check_windows(&self, true);
        check_windows(&self, false);
    }
    sf_parquet_indexes_free(&self.indexes);
    sf_parquet_file_free(self.file);
    return 0;
}

typedef struct {
    uint8_t data[4096];
    size_t bytes;
} writer;

static void put_varint(writer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        out->data[out->bytes++] = (uint8_t)(value | 0x80);
    out->data[out->bytes++] = (uint8_t)value;
}

static void put_field(writer *out, uint64_t id, sf_thrift_type type)
{
    put_varint(out, type);
    put_varint(out, 2 * id);
}

static void put_number(writer *out, uint64_t id, uint64_t value)
{
    put_field(out, id, SF_THRIFT_I64);
    put_varint(out, 2 * value);
}

static void put_structs(writer *out, uint64_t id, uint64_t count)
{
    put_field(out, id, SF_THRIFT_LIST);
    out->data[out->bytes++] = 0xf0 | SF_THRIFT_STRUCT;
    put_varint(out, count);
}

static void put_end(writer *out)
{
    put_varint(out, SF_THRIFT_STOP);
}

static void put_element(writer *out, char name, uint64_t repetition, uint64_t children)
{
    put_number(out, children ? 5 : 1, children ? children : SF_PARQUET_BYTE_ARRAY);
    put_number(out, 3, repetition);
    put_field(out, 4, SF_THRIFT_BINARY);
    put_varint(out, 1);
    put_varint(out, (uint64_t)name);
    put_end(out);
}

enum {
    ROWS = 120,
    DICTIONARY_BYTES = 100,
};

static void put_chunk(writer *footer, writer *start, sf_range range, uint64_t pages)
{
    put_field(footer, 3, SF_THRIFT_STRUCT);
    put_number(footer, 1, SF_PARQUET_BYTE_ARRAY);
    put_number(footer, 5, ROWS);
    put_number(footer, 7, range.bytes);
    put_number(footer, 9, range.offset + DICTIONARY_BYTES);
    put_number(footer, 11, range.offset);
    put_end(footer);
    size_t index_at = start->bytes;
    uint64_t page_bytes = (range.bytes - DICTIONARY_BYTES) / pages;
    put_structs(start, 1, pages);
    for (uint64_t i = 0; i < pages; i++) {
        put_number(start, 1, range.offset + DICTIONARY_BYTES + i * page_bytes);
        put_number(start, 2, page_bytes);
        put_number(start, 3, i * ROWS / pages);
        put_end(start);
    }
    put_end(start);
    put_number(footer, 4, index_at);
    put_number(footer, 5, start->bytes - index_at);
    put_end(footer);
}

/* Two groups that are split, and a small one between them. */
void make_seeds(seed_taker *take)
{
    writer footer = {.bytes = 2};
    writer start = {.bytes = 4};
    put_structs(&footer, 2, 4);
    put_element(&footer, 'r', 0, 2);
    put_element(&footer, 'a', 1, 0);
    put_element(&footer, 'b', 2, 1);
    put_element(&footer, 'c', 0, 0);
    put_structs(&footer, 4, 3);
    for (uint64_t group = 0, at = SF_MIB; group < 3; group++) {
        uint64_t lead_bytes = group == 1 ? SF_MIB : 40 * SF_MIB;
        put_structs(&footer, 1, 2);
        put_chunk(&footer, &start, (sf_range){at, lead_bytes}, 8);
        put_chunk(&footer, &start, (sf_range){at + lead_bytes, 1000}, 3);
        put_number(&footer, 3, ROWS);
        put_end(&footer);
        at += lead_bytes + 1000;
    }
    put_end(&footer);

    sf_parquet_file *file;
    insist(sf_parquet_file_parse(footer.data + 2, footer.bytes - 2, FILE_BYTES,
                                 &(sf_parquet_selection){0}, &file, &(sf_failure){0}) == 0);
    insist(file->profile.split_groups == 2);
    sf_parquet_file_free(file);

    footer.data[0] = (uint8_t)(footer.bytes - 2);
    footer.data[1] = (uint8_t)((footer.bytes - 2) >> 8);
    memcpy(footer.data + footer.bytes, start.data, start.bytes);
    take(footer.data, footer.bytes + start.bytes);
    take(footer.data, footer.bytes + start.bytes + 1);
}
