#include "io/formats/jsonl/jsonl_format.h"

#include "io/formats/jsonl/json_values.h"
#include "io/formats/jsonl/line_scan.h"
#include "io/formats/values/record_format.h"

enum {
    CACHE_LINE_BYTES = 64,
    PREFETCH_BYTES = 512, /* from there on, the CPU sees that the reads are consecutive */
};

/* A line has no header. Its last byte shows that it is whole. */
static bool has_header_at(const sf_view *view, uint64_t offset)
{
    (void)view;
    (void)offset;
    return false;
}

static void prefetch(const uint8_t *data, uint64_t bytes)
{
    for (uint64_t at = 0; at < sf_min(bytes, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch(data + at);
}

static bool is_one_sample(const sf_view *view)
{
    return view->bytes > 0 && !memchr(view->data, '\n', view->bytes - 1);
}

static bool is_selected(const void *owner, const char *name, size_t bytes)
{
    const sf_stored_sample *sample = owner;
    for (uint32_t i = 0; i < sample->field_count; i++) {
        if (strlen(sample->fields[i]) == bytes && memcmp(sample->fields[i], name, bytes) == 0)
            return true;
    }
    return sample->field_count == 0;
}

static int unpack(const sf_stored_sample *sample, sf_field_sink *sink, void *owner,
                  sf_failure *failure)
{
    const sf_packed_value *row;
    int rc = sf_json_parse_object(sample->view.data, sample->view.bytes,
                                  &(sf_json_choice){is_selected, sample}, &row, failure);
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "bad line");
    return rc < 0 ? rc : sf_pass_members(row, sink, owner, failure);
}

const sf_format sf_jsonl_format = {
    .name = "JSON Lines",
    .unit_bytes = 1,
    .overlap_samples = 1, /* the one that the cut lands in */
    .lookahead_bytes = 512,
    .is_delimited = true,
    .has_header_at = has_header_at,
    .scan_is_costly = sf_line_scan_parses,
    .scan_open = sf_line_scan_open,
    .scan_run = sf_line_scan_run,
    .scan_end_at = sf_line_scan_end_at,
    .scan_close = sf_line_scan_close,
    .is_one_sample = is_one_sample,
    .prefetch = prefetch,
    .unpack = unpack,
};
