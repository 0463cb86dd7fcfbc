#include "io/formats/parquet/pages/row_decoder.h"

#include "io/formats/parquet/pages/assembly.h"

#include <inttypes.h>
#include <stdlib.h>

/* Work is counted in bytes: those of pages and records, and VALUE_WORK for each value or null. */
#define VALUE_WORK 8
#define CALL_WORK (8 * SF_MIB)

/* A few stored bytes can stand for billions of nulls, or of copies of a dictionary's value. A slice
 * may take MAX_EXPANSION times its stored size, and then MAX_EXTRA_WORK more. */
#define MAX_EXPANSION 1000
#define MAX_EXTRA_WORK (8 * SF_GIB)
#define TELLING_EXTRA_WORK (256 * SF_MIB) /* is enough to judge the rest of the slice by */

struct sf_parquet_decoder {
    sf_parquet_decoding plan;
    sf_page_context context;
    sf_page_buffer filter_row;
    uint64_t allowed_work, row_work; /* row_work leaves out the pages */
    uint64_t rows_done;

    /* The current row is first read from each leaf in turn, then tested and then written. */
    uint32_t next_leaf;
    uint64_t skipped_rows; /* by that leaf, before the first row */
    uint32_t row_values;   /* of the leaves before it */
    bool is_kept;
    uint8_t bucket;
    sf_leaf_reader leaves[];
};

static bool reads_leaf(const sf_parquet_decoding *plan, uint32_t leaf)
{
    return !plan->only_filter_columns || plan->schema->leaves[leaf].is_filtered;
}

static uint64_t work_done(const sf_parquet_decoder *self)
{
    return self->row_work + self->context.page_bytes;
}

static uint64_t current_row(const sf_parquet_decoder *self)
{
    return self->plan.slice->first_row + self->rows_done;
}

static int fail_in_row(const sf_parquet_decoder *self, int rc, sf_failure *failure)
{
    sf_failure_prefix(failure, "row %" PRIu64, current_row(self));
    return rc;
}

static int check_expansion(const sf_parquet_decoder *self, sf_failure *failure)
{
    if (work_done(self) <= self->allowed_work + TELLING_EXTRA_WORK)
        return 0;
    uint64_t extra = work_done(self) - self->allowed_work;
    /* One large row that compresses well says nothing of the others, so only what the pages' own
     * bytes cannot explain is projected onto the remaining rows. */
    uint64_t repeated = extra - sf_min(extra, 4 * self->context.page_bytes);
    bool will_exceed = repeated > TELLING_EXTRA_WORK && self->rows_done > 0 &&
                       repeated / self->rows_done > MAX_EXTRA_WORK / self->plan.slice->rows;
    if (extra <= MAX_EXTRA_WORK && !will_exceed)
        return 0;
    return sf_fail(failure, SF_CAUSE_DATA,
                   "row group %" PRIu32 " expands beyond the limit of %d times its stored size "
                   "and %d GiB; write smaller row groups",
                   self->plan.slice->group, MAX_EXPANSION, (int)(MAX_EXTRA_WORK / SF_GIB));
}

/* Read the current row from the leaves that do not have it yet. */
static int read_row(sf_parquet_decoder *self, const sf_leaf_input *inputs, uint64_t pause_at,
                    sf_decode_need *need, sf_failure *failure)
{
    const sf_parquet_schema *schema = self->plan.schema;
    while (self->next_leaf < schema->leaf_count) {
        uint32_t nth = self->next_leaf;
        sf_leaf_reader *leaf = &self->leaves[nth];
        if (!reads_leaf(&self->plan, nth)) {
            self->next_leaf++;
            continue;
        }
        if (work_done(self) >= pause_at)
            return SF_DECODE_PAUSED;
        uint32_t room = SF_MAX_ROW_VALUES - (uint32_t)sf_min(self->row_values, SF_MAX_ROW_VALUES);
        int rc = sf_leaf_reader_advance(leaf, &inputs[nth], room, need, failure);
        if (rc < 0)
            sf_failure_prefix(failure, "column \"%.200s\", page at offset %" PRIu64,
                              sf_parquet_column_of(schema, nth), leaf->pages.offset);
        if (rc) {
            need->leaf = nth;
            return rc;
        }
        if (!leaf->is_whole)
            continue;
        uint64_t width = sf_max(leaf->pages.values.width, VALUE_WORK);
        self->row_work += leaf->count * (uint64_t)VALUE_WORK + leaf->values.heap_bytes +
                          leaf->values.count * (width - VALUE_WORK);
        if (self->rows_done == 0 && self->skipped_rows < leaf->pages.part->skip_rows) {
            self->skipped_rows++;
            continue;
        }
        self->skipped_rows = 0;
        self->row_values += leaf->count;
        self->next_leaf++;
    }
    return 0;
}

/* Returns 1 to keep the row, 0 to drop it, or a negative cause. */
static int test_row(sf_parquet_decoder *self, sf_failure *failure)
{
    const sf_parquet_decoding *plan = &self->plan;
    if (plan->wants_row && !plan->wants_row(plan->owner, current_row(self)))
        return 0;
    if (!plan->filter)
        return 1;
    sf_page_buffer *buffer = &self->filter_row;
    for (;;) {
        sf_value_writer writer = {buffer->data, 0, buffer->capacity};
        int rc =
            sf_assemble_row(plan->schema, self->leaves, SF_ASSEMBLE_FILTERED, &writer, failure);
        if (rc == 0 && writer.bytes <= writer.capacity) {
            self->row_work += writer.bytes;
            rc = sf_filter_sort(plan->filter, (const sf_packed_value *)buffer->data, &self->bucket,
                                failure);
            return rc == SF_CAUSE_DATA ? fail_in_row(self, rc, failure) : rc;
        }
        if (rc == 0)
            rc = sf_page_buffer_reserve(&self->context.memory, buffer, writer.bytes, 0, failure);
        if (rc)
            return fail_in_row(self, rc, failure);
    }
}

static int write_record(sf_parquet_decoder *self, sf_record_buffer *output, uint64_t *bytes,
                        sf_failure *failure)
{
    uint64_t row = current_row(self);
    uint64_t room = output->capacity - output->bytes;
    sf_value_writer writer = {room ? output->data + output->bytes : NULL, sizeof row, room};
    int rc =
        sf_assemble_row(self->plan.schema, self->leaves, SF_ASSEMBLE_SELECTED, &writer, failure);
    if (rc)
        return fail_in_row(self, rc, failure);
    *bytes = writer.bytes;
    if (writer.bytes > room || !writer.data)
        return SF_DECODE_NEED_OUTPUT;
    memcpy(writer.data, &row, sizeof row);
    output->bytes += writer.bytes;
    self->row_work += writer.bytes;
    return 0;
}

static int finish_row(sf_parquet_decoder *self, sf_record_buffer *output, sf_decode_need *need,
                      sf_failure *failure)
{
    const sf_parquet_decoding *plan = &self->plan;
    int rc = self->is_kept ? 1 : test_row(self, failure);
    if (rc <= 0)
        return rc;
    self->is_kept = true;
    need->record_bytes = 0;
    rc = plan->only_filter_columns ? 0 : write_record(self, output, &need->record_bytes, failure);
    if (rc == 0 && plan->keep_row &&
        !plan->keep_row(plan->owner, current_row(self), need->record_bytes, self->bucket))
        return sf_fail_memory(failure);
    return rc;
}

int sf_parquet_decode(sf_parquet_decoder *decoder, const sf_leaf_input *inputs,
                      sf_record_buffer *output, sf_decode_need *need, sf_failure *failure)
{
    uint64_t pause_at = work_done(decoder) + CALL_WORK;
    while (decoder->rows_done < decoder->plan.slice->rows) {
        if (work_done(decoder) >= pause_at)
            return SF_DECODE_PAUSED;
        int rc = check_expansion(decoder, failure);
        if (rc == 0)
            rc = read_row(decoder, inputs, pause_at, need, failure);
        if (rc == 0)
            rc = finish_row(decoder, output, need, failure);
        if (rc)
            return rc;
        decoder->rows_done++;
        decoder->row_work += VALUE_WORK; /* A row without columns takes time too. */
        decoder->next_leaf = decoder->row_values = 0;
        decoder->is_kept = false;
    }
    return SF_DECODE_DONE;
}

uint64_t sf_parquet_decoder_rows_done(const sf_parquet_decoder *decoder)
{
    return decoder->rows_done;
}

sf_parquet_decoder *sf_parquet_decoder_open(const sf_parquet_decoding *decoding)
{
    const sf_parquet_schema *schema = decoding->schema;
    sf_parquet_decoder *self = malloc(sizeof *self + schema->leaf_count * sizeof *self->leaves);
    if (!self)
        return NULL;
    *self =
        (sf_parquet_decoder){.plan = *decoding, .context.memory.allocator = decoding->allocator};
    for (uint32_t i = 0; i < schema->leaf_count; i++) {
        const sf_parquet_part *part = &decoding->slice->parts[i];
        sf_leaf_reader_init(&self->leaves[i], &self->context, &schema->leaves[i], part);
        if (reads_leaf(decoding, i))
            self->allowed_work += MAX_EXPANSION * (part->pages.bytes + part->dictionary.bytes);
    }
    return self;
}

void sf_parquet_decoder_close(sf_parquet_decoder *decoder)
{
    if (!decoder)
        return;
    for (uint32_t i = 0; i < decoder->plan.schema->leaf_count; i++)
        sf_leaf_reader_free(&decoder->leaves[i]);
    sf_page_buffer_free(&decoder->context.memory, &decoder->filter_row);
    sf_page_codecs_free(&decoder->context.codecs);
    free(decoder);
}
