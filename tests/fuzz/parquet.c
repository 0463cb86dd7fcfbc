/* The input is a whole Parquet file. Its rows are decoded twice: with all bytes at hand, and with
 * only the input and output that the decoder asks for. Both ways must give the same result. */
#include "io/formats/parquet/footer.h"
#include "io/formats/parquet/pages/row_decoder.h"
#include "io/formats/parquet/runs.h"
#include "io/formats/values/value_reader.h"
#include "tests/fuzz/target.h"

#include <glob.h>

/* The decoder's own limits allow seconds of work, which would slow the fuzzer down. */
enum {
    MAX_ROWS = 2000,
    MAX_BYTES = 1 << 20,
    MAX_PAUSES = 1,
    GAVE_UP = SF_CAUSE_SYSTEM,
};

typedef struct {
    sf_view file;
    bool is_sparing;
    sf_leaf_input *inputs;
    sf_record_buffer output;
    uint64_t hash, total_bytes;
} decoding;

static void *acquire(void *owner, size_t *bytes) // NOLINT(readability-non-const-parameter)
{
    (void)owner;
    return *bytes <= MAX_BYTES ? malloc(*bytes) : NULL;
}

static void release(void *owner, void *buffer, size_t bytes)
{
    (void)owner, (void)bytes;
    free(buffer);
}

static bool keep_row(void *owner, uint64_t row, uint64_t bytes, uint8_t bucket)
{
    (void)bucket;
    decoding *self = owner;
    const sf_record *record = (sf_record *)(self->output.data + self->output.bytes - bytes);
    insist(record->row == row && sf_record_bytes(record) == bytes);
    insist(sf_packed_is_sound(&record->fields, bytes - sizeof record->row));
    self->hash = sf_hash_bytes(self->hash, (const char *)record, bytes);
    self->total_bytes += bytes;
    return self->total_bytes <= MAX_BYTES;
}

/* Each view is a copy that replaces the previous one, so that ASan sees any use of a stale view. */
static bool give_input(decoding *self, const sf_parquet_slice *slice, const sf_decode_need *need)
{
    const sf_parquet_part *part = &slice->parts[need->leaf];
    sf_range range = need->range, whole = need->is_dictionary ? part->dictionary : part->pages;
    insist(self->is_sparing && range.bytes > 0);
    insist(sf_view_holds(&(sf_view){NULL, whole.offset, whole.bytes}, range.offset, range.bytes));
    insist(sf_view_holds(&self->file, range.offset, range.bytes));
    sf_leaf_input *input = &self->inputs[need->leaf];
    sf_view *view = need->is_dictionary ? &input->dictionary : &input->pages;
    insist(!sf_view_holds(view, range.offset, range.bytes));
    /* A first request is mostly larger than these files, and less than it must do no harm. */
    if (!need->is_dictionary && !sf_view_holds(view, range.offset, 1))
        range.bytes = sf_min(range.bytes, range.offset % 2 ? 3 : 40);
    free((void *)view->data);
    uint8_t *copy = malloc(range.bytes);
    if (copy)
        memcpy(copy, self->file.data + range.offset, range.bytes);
    *view = (sf_view){copy, range.offset, range.bytes};
    return copy != NULL;
}

static bool give_output(decoding *self, uint64_t record_bytes)
{
    insist(record_bytes > self->output.capacity - self->output.bytes);
    uint64_t bytes = record_bytes + (self->is_sparing ? 0 : 4096);
    free(self->output.data);
    self->output = (sf_record_buffer){bytes <= MAX_BYTES ? malloc(bytes) : NULL, 0, bytes};
    return self->output.data != NULL;
}

static int run(decoding *self, sf_parquet_decoder *decoder, const sf_parquet_slice *slice)
{
    for (int pauses = 0; pauses <= MAX_PAUSES;) {
        sf_decode_need need;
        sf_failure failure;
        int rc = sf_parquet_decode(decoder, self->inputs, &self->output, &need, &failure);
        if (!went_well(rc, &failure) || rc == SF_DECODE_DONE)
            return rc;
        if ((rc == SF_DECODE_NEED_INPUT && !give_input(self, slice, &need)) ||
            (rc == SF_DECODE_NEED_OUTPUT && !give_output(self, need.record_bytes)))
            break;
        pauses += rc == SF_DECODE_PAUSED;
    }
    return GAVE_UP;
}

static int decode(decoding *self, sf_parquet_decoding plan)
{
    uint32_t leaves = plan.schema->leaf_count;
    plan.owner = self;
    self->inputs = calloc(leaves + 1, sizeof *self->inputs);
    if (!self->inputs)
        return GAVE_UP;
    for (uint32_t i = 0; i < leaves && !self->is_sparing; i++)
        self->inputs[i] = (sf_leaf_input){self->file, self->file};
    sf_parquet_decoder *decoder = sf_parquet_decoder_open(&plan);
    int rc = decoder ? run(self, decoder, plan.slice) : GAVE_UP;
    sf_parquet_decoder_close(decoder);
    for (uint32_t i = 0; i < leaves && self->is_sparing; i++) {
        free((void *)self->inputs[i].dictionary.data);
        free((void *)self->inputs[i].pages.data);
    }
    free(self->inputs);
    free(self->output.data);
    return rc;
}

static void decode_rows(sf_view bytes, const sf_parquet_file *file, const sf_filter *filter)
{
    sf_parquet_indexes indexes = {0};
    sf_parquet_slices slices = {0};
    sf_parquet_need need;
    sf_failure failure;
    uint64_t first_row = filter && file->rows > 3 ? 3 : 0;
    uint64_t rows = sf_min(file->rows - first_row, MAX_ROWS);
    int rc = sf_parquet_slices_plan(file, &indexes, first_row, rows, &slices, &need, &failure);
    for (uint32_t i = 0; went_well(rc, &failure) && rc == 0 && i < slices.count; i++) {
        const sf_parquet_decoding plan = {.schema = &file->schema,
                                          .slice = &slices.items[i],
                                          .filter = filter,
                                          .keep_row = keep_row,
                                          .allocator = {acquire, release, NULL}};
        decoding whole = {.file = bytes}, sparing = {.file = bytes, .is_sparing = true};
        int whole_rc = decode(&whole, plan), sparing_rc = decode(&sparing, plan);
        if (whole_rc == GAVE_UP || sparing_rc == GAVE_UP)
            break;
        insist(whole_rc == sparing_rc && whole.hash == sparing.hash);
    }
    free(slices.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_failure failure;
    uint64_t size;
    const uint8_t *tail = data + bytes - sf_min(bytes, SF_PARQUET_TAIL_BYTES);
    if (!went_well(sf_parquet_footer_bytes(tail, bytes, &size, &failure), &failure))
        return 0;
    sf_filter *filter = NULL;
    if (bytes % 2 && !went_well(sf_filter_parse("[[\"n\",\">\",0]]", &filter, &failure), &failure))
        return 0;
    sf_parquet_file *file;
    const sf_parquet_selection all = {.filter = filter};
    uint64_t file_bytes = bytes;
    int rc = sf_parquet_file_parse(tail - size, size, file_bytes, &all, &file, &failure);
    if (went_well(rc, &failure)) {
        decode_rows((sf_view){data, 0, bytes}, file, filter);
        sf_parquet_file_free(file);
    }
    sf_filter_free(filter);
    return 0;
}

/* seeds/write_parquet.py has written these files. */
void make_seeds(seed_taker *take)
{
    static uint8_t data[MAX_BYTES];
    glob_t found;
    insist(glob(SEED_FOLDER "/*.parquet", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");
        insist(file);
        take(data, fread(data, 1, sizeof data, file));
        fclose(file);
    }
    globfree(&found);
}
