#include "io/formats/parquet/footer.h"

#include "io/base/vector.h"
#include "io/formats/parquet/arrow_schema.h"
#include "io/formats/parquet/chunk.h"
#include "io/formats/parquet/runs.h"
#include "io/formats/parquet/schema_builder.h"

#include <inttypes.h>

#define MAGIC_BYTES 4
#define DAMAGED "the Parquet footer is damaged: "

/* These fix the order, and docs/order.md gives their reasons. */
#define MAX_UNSPLIT_BYTES (16 * SF_MIB)
#define MAX_INDEXES_BYTES (16 * SF_MIB)
enum {
    INDEX_BYTES_A_PAGE = 16,
    EDGE_FACTOR = 32,
    DECODED_BYTES_A_VALUE = 4,
    DECODED_BYTES_A_CELL = 32,
};

__extension__ typedef unsigned __int128 uint128;

typedef struct {
    sf_thrift reader;
    uint64_t data_end; /* where the footer starts */
    sf_failure *failure;
    sf_schema_builder schema;
    sf_parquet_chunk_entry *entries; /* all chunks of the group that is being read */

    sf_parquet_file file;
    sf_parquet_group *groups;
    uint8_t *chunks;
    size_t groups_capacity, chunks_capacity;
    uint64_t groups_bytes;
    uint128 weighted_units; /* the sum of each group's size times its unit */
} footer_parser;

int sf_parquet_footer_bytes(const uint8_t *tail, uint64_t file_bytes, uint64_t *bytes,
                            sf_failure *failure)
{
    if (file_bytes <= MAGIC_BYTES + SF_PARQUET_TAIL_BYTES)
        return sf_fail_damage(
            failure, "the Parquet file is truncated: it has only %" PRIu64 " bytes", file_bytes);
    if (memcmp(tail + 4, "PARE", MAGIC_BYTES) == 0)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the Parquet file is encrypted, which is not supported");
    if (memcmp(tail + 4, "PAR1", MAGIC_BYTES) != 0)
        return sf_fail_damage(failure,
                              "the Parquet file is truncated, or is still being written: its "
                              "%" PRIu64 " bytes do not end with a footer and \"PAR1\"",
                              file_bytes);
    uint32_t size;
    memcpy(&size, tail, sizeof size);
    if (size == 0 || size > file_bytes - MAGIC_BYTES - SF_PARQUET_TAIL_BYTES)
        return sf_fail_damage(failure, DAMAGED "it claims %" PRIu32 " bytes in a file of %" PRIu64,
                              size, file_bytes);
    if (size > SF_PARQUET_MAX_FOOTER_BYTES)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the Parquet footer has %" PRIu32 " bytes, and the limit is %" PRIu64
                       "; write the file with fewer row groups",
                       size, SF_PARQUET_MAX_FOOTER_BYTES);
    *bytes = size;
    return 0;
}

static bool is_in_data(const footer_parser *self, sf_range range)
{
    return range.bytes > 0 && range.offset >= MAGIC_BYTES && range.offset <= self->data_end &&
           range.bytes <= self->data_end - range.offset;
}

/* All chunks are checked, kept or not, so that damage does not depend on the selected columns. */
static int check_chunks(footer_parser *self, uint32_t number, uint64_t rows, uint64_t *group_bytes)
{
    *group_bytes = 0;
    for (uint32_t i = 0; i < self->schema.file_leaf_count; i++) {
        sf_parquet_chunk_entry *entry = &self->entries[i];
        if (entry->is_in_other_file || (entry->is_encrypted && !entry->has_metadata)) {
            *entry = (sf_parquet_chunk_entry){.is_encrypted = entry->is_encrypted,
                                              .is_in_other_file = entry->is_in_other_file};
            continue;
        }
        const sf_parquet_chunk *chunk = &entry->kept;
        const char *fault = NULL;
        if (!is_in_data(self, chunk->range))
            fault = "lies outside the file's data";
        else if (chunk->range.bytes > self->data_end - self->groups_bytes - *group_bytes)
            fault = "makes the chunks larger than the file";
        else if (chunk->values < rows || chunk->values > SF_PARQUET_MAX_ROWS)
            fault = "has a number of values that does not suit its rows";
        if (fault)
            return sf_fail_damage(self->failure,
                                  DAMAGED "chunk %" PRIu32 " of row group %" PRIu32 " %s", i,
                                  number, fault);
        *group_bytes += chunk->range.bytes;
    }
    return 0;
}

static int check_kept_chunks(const footer_parser *self, uint32_t number)
{
    sf_parquet_schema schema = sf_schema_builder_view(&self->schema);
    for (uint32_t i = 0; i < schema.leaf_count; i++) {
        const sf_parquet_chunk_entry *entry = &self->entries[self->schema.file_leaves[i]];
        const char *reason = NULL;
        if (entry->is_encrypted)
            reason = "is encrypted";
        else if (entry->is_in_other_file)
            reason = "lies in another file, as those of a _metadata file do";
        else if (entry->kept.codec == SF_PARQUET_LZO)
            reason = "is compressed with LZO";
        else if (entry->kept.codec > SF_PARQUET_LZ4_RAW)
            reason = "is compressed with an unknown codec";
        if (reason)
            return sf_fail(self->failure, SF_CAUSE_DATA,
                           "column '%.200s' %s, which is not supported; " SF_PARQUET_COLUMN_REMEDY,
                           sf_parquet_column_of(&schema, i), reason);
        if (entry->type != schema.leaves[i].type)
            return sf_fail_damage(self->failure,
                                  DAMAGED "column '%.200s' has another type in row group %" PRIu32,
                                  sf_parquet_column_of(&schema, i), number);
    }
    return 0;
}

static bool has_offset_indexes(const footer_parser *self)
{
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (uint32_t i = 0; i < self->schema.file_leaf_count; i++) {
        const sf_parquet_chunk_entry *entry = &self->entries[i];
        if (entry->is_encrypted || !is_in_data(self, entry->kept.index))
            return false;
        start = sf_min(start, entry->kept.index.offset);
        end = sf_max(end, entry->kept.index.offset + entry->kept.index.bytes);
    }
    return end - start <= MAX_INDEXES_BYTES;
}

static uint64_t estimate_pages(const sf_parquet_chunk_entry *entry)
{
    return sf_max(entry->kept.index.bytes / INDEX_BYTES_A_PAGE, 1);
}

/* Returns the least size of a piece of the group. If that is less than the group's size, the group
 * is split at the pages of *lead. */
static uint64_t choose_unit(const footer_parser *self, uint64_t group_bytes,
                            const sf_parquet_chunk_entry **lead)
{
    *lead = self->entries;
    if (group_bytes <= MAX_UNSPLIT_BYTES || !has_offset_indexes(self))
        return group_bytes;
    const sf_parquet_chunk_entry *end = self->entries + self->schema.file_leaf_count;
    for (const sf_parquet_chunk_entry *entry = self->entries; entry < end; entry++) {
        if (entry->kept.range.bytes > (*lead)->kept.range.bytes)
            *lead = entry;
    }
    uint64_t edge_bytes = 0;
    for (const sf_parquet_chunk_entry *entry = self->entries; entry < end; entry++) {
        if (4 * entry->kept.dictionary_pages > entry->data_pages)
            edge_bytes += entry->dictionary_bytes;
        if (entry != *lead)
            edge_bytes +=
                (entry->kept.range.bytes - entry->dictionary_bytes) / estimate_pages(entry);
    }
    uint64_t page_bytes = group_bytes / estimate_pages(*lead);
    if (edge_bytes > group_bytes / 2 / EDGE_FACTOR || page_bytes > group_bytes / 2)
        return group_bytes;
    return sf_max(EDGE_FACTOR * edge_bytes, page_bytes);
}

static void add_decoded_bytes(footer_parser *self, uint64_t rows)
{
    uint64_t bytes = self->file.profile.decoded_bytes;
    for (uint32_t i = 0; i < self->schema.file_leaf_count; i++) {
        const sf_parquet_chunk_entry *entry = &self->entries[i];
        bytes += entry->uncompressed_bytes + DECODED_BYTES_A_VALUE * entry->kept.values +
                 DECODED_BYTES_A_CELL * rows;
    }
    self->file.profile.decoded_bytes = sf_min(bytes, SF_PARQUET_MAX_DECODED_BYTES);
}

/* Write the next group's start. After the last group, that is the mark of the ends. */
static sf_parquet_group *start_group(footer_parser *self)
{
    uint32_t count = self->file.profile.groups;
    if (!sf_vector_reserve(&self->groups, &self->groups_capacity, count + 1, sizeof *self->groups))
        return NULL;
    self->groups[count] = (sf_parquet_group){
        .first_row = self->file.rows,
        .start = self->groups_bytes,
        .chunks_at = self->file.chunks_bytes,
    };
    return &self->groups[count];
}

static int add_group(footer_parser *self, uint32_t number, uint64_t rows, uint64_t group_bytes)
{
    sf_parquet_file *file = &self->file;
    const sf_schema_builder *schema = &self->schema;
    sf_parquet_group *group = start_group(self);
    size_t most_bytes = (schema->leaf_count + (size_t)1) * SF_PARQUET_MAX_PACKED_CHUNK_BYTES;
    if (!group || !sf_vector_reserve(&self->chunks, &self->chunks_capacity,
                                     file->chunks_bytes + most_bytes, 1))
        return sf_fail_memory(self->failure);

    const sf_parquet_chunk_entry *lead;
    uint64_t unit_bytes = choose_unit(self, group_bytes, &lead);
    bool is_split = unit_bytes < group_bytes;
    uint8_t *end = self->chunks + file->chunks_bytes;
    if (is_split)
        end = sf_parquet_chunk_pack(end, &lead->kept, true);
    for (uint32_t i = 0; i < schema->leaf_count; i++) {
        const sf_parquet_chunk *chunk = &self->entries[schema->file_leaves[i]].kept;
        end = sf_parquet_chunk_pack(end, chunk, is_split);
        file->kept_bytes += chunk->range.bytes;
    }
    group->number = number;
    group->is_split = is_split;
    file->chunks_bytes = (uint32_t)(end - self->chunks);
    file->rows += rows;
    file->profile.groups++;
    file->profile.split_groups += is_split;
    add_decoded_bytes(self, rows);
    self->groups_bytes += group_bytes;
    self->weighted_units += (uint128)group_bytes * unit_bytes;
    return 0;
}

static int read_group(footer_parser *self, uint32_t number)
{
    sf_thrift *reader = &self->reader;
    uint32_t leaves = self->schema.file_leaf_count;
    uint32_t chunks = 0;
    uint64_t rows = UINT64_MAX;
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        if (field.id == 1) {
            chunks = sf_thrift_structs(reader, field.type);
            for (uint32_t i = 0; i < chunks && !reader->error; i++)
                sf_parquet_chunk_read(reader, &self->entries[sf_min(i, leaves)]);
        } else if (field.id == 3) {
            rows = sf_thrift_size(reader, field.type);
        } else {
            sf_thrift_skip(reader, field.type);
        }
    }
    if (reader->error || rows == 0)
        return 0;
    if (chunks != leaves || rows == UINT64_MAX)
        return sf_fail_damage(self->failure,
                              DAMAGED "row group %" PRIu32 " does not suit the schema", number);
    if (rows > SF_PARQUET_MAX_GROUP_ROWS || self->file.rows + rows > SF_PARQUET_MAX_ROWS)
        return sf_fail(self->failure, SF_CAUSE_DATA,
                       "row group %" PRIu32 " has %" PRIu64
                       " rows, and the limits are %d for a group and %" PRIu64 " for a file",
                       number, rows, SF_PARQUET_MAX_GROUP_ROWS, SF_PARQUET_MAX_ROWS);
    uint64_t group_bytes;
    int rc = check_chunks(self, number, rows, &group_bytes);
    if (rc < 0 || (rc = check_kept_chunks(self, number)) < 0)
        return rc;
    if (group_bytes == 0)
        return sf_fail(self->failure, SF_CAUSE_DATA,
                       "row group %" PRIu32 " has rows, but no column that can be read", number);
    return add_group(self, number, rows, group_bytes);
}

static int read_groups(footer_parser *self, sf_thrift_type type)
{
    uint32_t count = sf_thrift_structs(&self->reader, type);
    if (count > SF_PARQUET_MAX_GROUPS)
        return sf_fail(self->failure, SF_CAUSE_DATA,
                       "the Parquet file has %" PRIu32 " row groups, and the limit is %d", count,
                       SF_PARQUET_MAX_GROUPS);
    /* The last entry takes the chunks that a damaged group has too many. */
    self->entries = calloc(self->schema.file_leaf_count + 1, sizeof *self->entries);
    int rc = self->entries ? 0 : sf_fail_memory(self->failure);
    for (uint32_t number = 0; number < count && rc == 0 && !self->reader.error; number++)
        rc = read_group(self, number);
    return rc;
}

static sf_thrift_text read_arrow_schema(sf_thrift *reader, sf_thrift_type type)
{
    sf_thrift_text found = {0};
    for (uint32_t n = sf_thrift_structs(reader, type); n > 0 && !reader->error; n--) {
        bool is_wanted = false;
        for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
            if (field.id == 1)
                is_wanted =
                    sf_thrift_text_is(sf_thrift_binary(reader, field.type), SF_ARROW_SCHEMA_KEY);
            else if (field.id == 2 && is_wanted)
                found = sf_thrift_binary(reader, field.type);
            else
                sf_thrift_skip(reader, field.type);
        }
    }
    return found;
}

/* The file's own number of rows is not read, since some writers leave it at 0. */
static int read_footer(footer_parser *self, const sf_parquet_selection *selection)
{
    sf_thrift *reader = &self->reader;
    sf_thrift_text arrow_schema = {0};
    int rc = 0;
    for (sf_thrift_field field = {0}; rc == 0 && sf_thrift_next(reader, &field);) {
        if (field.id == 2 && !self->schema.nodes)
            rc =
                sf_schema_builder_read(&self->schema, reader, field.type, selection, self->failure);
        else if (field.id == 4 && self->schema.nodes && !self->entries)
            rc = read_groups(self, field.type);
        else if (field.id == 5)
            arrow_schema = read_arrow_schema(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
    if (rc < 0)
        return rc;
    if (reader->error)
        return sf_fail_damage(self->failure,
                              DAMAGED "the bytes from offset %" PRIu64 " on are not valid Thrift",
                              self->data_end);
    if (!self->entries)
        return sf_fail_damage(self->failure, DAMAGED "it lacks a schema or a list of row groups");
    return arrow_schema.bytes
               ? sf_schema_builder_take_arrow(&self->schema, arrow_schema, self->failure)
               : 0;
}

static int estimate_records(sf_parquet_file *file, sf_failure *failure)
{
    const sf_parquet_indexes none = {0}; /* whole groups need none */
    for (uint32_t i = 0; i < file->profile.groups; i++) {
        const sf_parquet_group *group = &file->groups[i];
        sf_parquet_slices slices;
        int rc = sf_parquet_slices_plan(file, &none, group->first_row, sf_parquet_group_rows(group),
                                        &slices, &(sf_parquet_need){0}, failure);
        if (rc != 0)
            return rc;
        file->kept_decoded_bytes = sf_min(file->kept_decoded_bytes + slices.items->decoded_bytes,
                                          SF_PARQUET_MAX_DECODED_BYTES);
        free(slices.items);
    }
    return 0;
}

static int finish(footer_parser *self, sf_parquet_file **result)
{
    if (!start_group(self))
        return sf_fail_memory(self->failure);
    sf_parquet_file *file = &self->file;
    if (self->groups_bytes > 0)
        file->profile.unit_bytes = (uint64_t)(self->weighted_units / self->groups_bytes *
                                              file->file_bytes / self->groups_bytes);
    file->schema = sf_schema_builder_view(&self->schema);
    file->name_count = self->schema.name_count;
    file->text_bytes = (uint32_t)self->schema.text_bytes;
    file->groups = self->groups;
    file->chunks = self->chunks;
    int rc = estimate_records(file, self->failure);
    if (rc < 0)
        return rc;
    *result = sf_parquet_file_copy(file);
    return *result ? 0 : sf_fail_memory(self->failure);
}

int sf_parquet_file_parse(const uint8_t *footer, size_t bytes, uint64_t file_bytes,
                          const sf_parquet_selection *selection, sf_parquet_file **file,
                          sf_failure *failure)
{
    footer_parser self = {
        .reader = sf_thrift_open(footer, bytes),
        .data_end = file_bytes - sf_min(bytes + SF_PARQUET_TAIL_BYTES, file_bytes),
        .failure = failure,
        .file.file_bytes = file_bytes,
    };
    int rc = read_footer(&self, selection);
    if (rc == 0)
        rc = finish(&self, file);
    sf_schema_builder_free(&self.schema);
    free(self.entries);
    free(self.groups);
    free(self.chunks);
    return rc;
}
