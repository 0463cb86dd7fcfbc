/* The input is a file of JSON Lines. Its length also chooses how it is read. */
#include "io/formats/containers.h"
#include "io/formats/jsonl/json_values.h"
#include "io/formats/values/value_reader.h"
#include "io/index/index_table.h"
#include "tests/fuzz/target.h"

/* What the windows of one way to read the file add up to. */
typedef struct {
    uint64_t kept, skipped, hash;
    bool has_failed;
} summary;

static void check_row(const uint8_t *file, sf_range line, bool must_parse)
{
    const sf_packed_value *row;
    sf_failure failure;
    const sf_view view = {file + line.offset, line.offset, line.bytes};
    insist(sf_format_of(SF_CONTAINER_JSONL)->is_one_sample(&view));
    if (went_well(sf_json_parse_object(view.data, view.bytes, NULL, &row, &failure), &failure))
        insist(row->kind == SF_VALUE_STRUCT && sf_packed_is_sound(row, sf_packed_bytes(row)));
    else
        insist(!must_parse || failure.cause == SF_CAUSE_SYSTEM);
}

/* The scan is shown `step` bytes at a time. Returns where the next window starts. */
static uint64_t scan_window(const uint8_t *file, const sf_scan_plan *plan, uint64_t step,
                            summary *sum)
{
    const sf_format *format = sf_format_of(SF_CONTAINER_JSONL);
    sf_scan *scan = format->scan_open(plan);
    sf_view view = {0};
    sf_range need;
    sf_failure failure;
    int rc = -1;
    while (scan && (rc = format->scan_run(scan, &view, &need, &failure)) == SF_SCAN_NEED) {
        insist(need.bytes > 0 && need.offset + need.bytes <= plan->shard_bytes);
        view = (sf_view){file + need.offset, need.offset,
                         sf_clamp(step, need.bytes, plan->shard_bytes - need.offset)};
    }
    uint64_t next = plan->shard_bytes;
    if (scan && went_well(rc, &failure)) {
        const sf_scan_result *table = &scan->result;
        for (uint32_t i = 0; !plan->observe && i < table->count; i++) {
            sf_range line = sf_scan_range(table, i, plan->start);
            check_row(file, line, format->scan_is_costly(plan));
            sum->hash = sf_hash_number(sf_hash_number(sum->hash, line.offset), line.bytes);
        }
        sum->kept += table->count;
        sum->skipped += table->skipped;
        insist(!table->piece_goes_on || table->next_start > plan->start);
        next = table->piece_goes_on ? table->next_start : next;
    } else {
        sum->has_failed = true;
    }
    if (scan)
        format->scan_close(scan);
    return next;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_file_type_of(data, bytes);
    const sf_scan_plan common = {.shard_bytes = bytes,
                                 .skips_damage = bytes % 4 > 0,
                                 .requirement = bytes % 3 ? NULL : "/a;b"};
    summary windows = {0};
    sf_scan_plan plan = common;
    for (plan.min_samples = 2; plan.start < bytes;)
        plan.start = scan_window(data, &plan, UINT32_MAX, &windows);

    summary pieces = {0};
    for (plan = common; plan.start < bytes; plan.start = plan.end) {
        plan.end = sf_min(plan.start + 1 + bytes % 23, bytes);
        scan_window(data, &plan, 1 + bytes % 7, &pieces);
    }
    insist(windows.has_failed || pieces.has_failed ||
           (windows.hash == pieces.hash && windows.skipped == pieces.skipped));

    summary whole = {0};
    sf_table_writer writer = {.unit_bytes = 1, .has_rows = true};
    plan = common;
    plan.min_bytes = UINT64_MAX;
    plan.observe = sf_table_observe;
    plan.observer = &writer;
    scan_window(data, &plan, 64, &whole);
    if (!whole.has_failed && !windows.has_failed && sf_table_finish(&writer))
        insist(writer.samples == windows.kept + windows.skipped);
    sf_table_writer_free(&writer);
    return 0;
}

void make_seeds(seed_taker *take)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf{\"a\":1,\"b\":[true,null,-1.5e3,{\"c\":\"\\u00e9\\n\"}]}\r\n\r\n "
        "{}\n{\"b\":2}",
        "{\"a\":18446744073709551616,\"a\":NaN,\"b/"
        "\":-Infinity}\n[1]\n{\"a\":\n{\"\":\"\xc3\xa9\"}\n",
        "{\n  \"wids_version\": 1,\n  \"shardlist\": [{\"url\": \"a.tar\"}]\n}\n",
    };
    take_texts(take, texts, SF_COUNT(texts));
}
