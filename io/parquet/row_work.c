#include "io/parquet/row_work.h"

#include "io/base/vector.h"

#define MAX_WINDOW_BYTES ((uint64_t)UINT32_MAX * SF_VALUE_ALIGNMENT) /* that spans can count */

bool sf_row_request_reads(const sf_row_request *request, const sf_parquet_leaf *leaf)
{
    return (request->filter && leaf->is_filtered) ||
           (request->purpose != SF_ROWS_FILTER && leaf->is_selected);
}

bool sf_row_request_wants(const sf_row_request *request, const sf_parquet_slice *slice)
{
    bool wants = !request->wants_row;
    for (uint64_t i = 0; i < slice->rows && !wants; i++)
        wants = request->wants_row(request->context, slice->first_row + i);
    return wants;
}

static bool wants_row(void *owner, uint64_t row)
{
    const sf_row_request *request = ((sf_row_work *)owner)->request;
    return request->wants_row(request->context, row);
}

static bool keep_row(void *owner, uint64_t row, uint64_t record_bytes, uint8_t bucket)
{
    sf_row_work *work = owner;
    sf_scan_result *table = &work->table;
    if (work->request->kept_rows)
        work->request->kept_rows[row / 8] |= (uint8_t)(1U << row % 8);
    if (work->request->purpose == SF_ROWS_DECODE) {
        if (!sf_vector_reserve(&table->spans, &work->span_capacity, (size_t)table->count + 1,
                               sizeof *table->spans))
            return false;
        uint64_t end = work->record_offset + record_bytes;
        table->spans[table->count] = (sf_span){(uint32_t)(work->record_offset / SF_VALUE_ALIGNMENT),
                                               (uint32_t)(end / SF_VALUE_ALIGNMENT), bucket};
        work->record_offset = end;
    }
    table->count++;
    return true;
}

static bool open_slice(sf_row_work *work)
{
    const sf_row_request *request = work->request;
    for (uint32_t leaf = 0; leaf < work->schema->leaf_count; leaf++) {
        const sf_parquet_part *part = &work->slice->parts[leaf];
        work->inputs[leaf] =
            (sf_leaf_input){.dictionary = sf_range_reads_view(work->reads, part->dictionary),
                            .pages = sf_range_reads_view(work->reads, part->pages)};
    }
    work->decoding = (sf_parquet_decoding){
        .schema = work->schema,
        .slice = work->slice,
        .filter = request->filter,
        .only_filter_columns = request->purpose == SF_ROWS_FILTER,
        .wants_row = request->wants_row ? wants_row : NULL,
        .keep_row = keep_row,
        .owner = work,
        .allocator = sf_heap_buffers_allocator(),
    };
    work->count_before_slice = work->table.count;
    work->decoder = sf_parquet_decoder_open(&work->decoding);
    return work->decoder != NULL;
}

void sf_row_work_close(sf_row_work *work)
{
    sf_parquet_decoder_close(work->decoder);
    work->decoder = NULL;
}

/* The slice's records stay where they are, without spans. */
static void skip_slice(sf_row_work *work)
{
    const sf_parquet_slice *slice = work->slice;
    if (!work->first_damage.cause)
        work->first_damage = work->failure;
    work->table.count = work->count_before_slice;
    uint8_t *kept_rows = work->request->kept_rows;
    for (uint64_t row = slice->first_row; kept_rows && row < slice->first_row + slice->rows; row++)
        kept_rows[row / 8] &= (uint8_t)~(1U << row % 8);
}

/* Returns as sf_parquet_decode() does. */
static int decode_some(sf_row_work *work)
{
    if (!work->decoder && !sf_row_request_wants(work->request, work->slice))
        return SF_DECODE_DONE;
    if (!work->decoder && !open_slice(work))
        return sf_fail_memory(&work->failure);
    if (work->request->purpose == SF_ROWS_CHECK)
        work->output.bytes = 0;
    work->record_offset = work->output_offset + work->output.bytes;
    int rc =
        sf_parquet_decode(work->decoder, work->inputs, &work->output, &work->need, &work->failure);
    if (work->record_offset > MAX_WINDOW_BYTES)
        return sf_fail(&work->failure, SF_CAUSE_DATA,
                       "its rows that are shuffled together take more than the limit of 32 GiB; "
                       "select fewer fields, or write smaller row groups");
    if (rc == SF_DECODE_NEED_OUTPUT && work->request->purpose == SF_ROWS_CHECK &&
        work->need.record_bytes <= work->output.capacity)
        return SF_DECODE_PAUSED;
    if (rc < 0 && work->failure.error_class == SF_CLASS_DAMAGE && work->request->skips_damage) {
        skip_slice(work);
        return SF_DECODE_DONE;
    }
    return rc;
}

void sf_row_work_run(sf_row_work *work)
{
    work->outcome = SF_DECODE_DONE;
    while (work->slice < work->end &&
           !atomic_load_explicit(&work->is_cancelled, memory_order_relaxed)) {
        work->outcome = decode_some(work);
        if (work->outcome == SF_DECODE_DONE) {
            sf_row_work_close(work);
            work->slice++;
        } else if (work->outcome != SF_DECODE_PAUSED) {
            return;
        }
    }
}
