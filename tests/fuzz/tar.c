/* The input is a shard. Its first byte, which is part of a name, also chooses how it is read. */
#include "io/formats/tar/tar.h"
#include "io/formats/tar/tar_format.h"
#include "io/index/index_table.h"
#include "runtime/client/unpack.h"
#include "tests/c/tars.h"
#include "tests/fuzz/target.h"

enum {
    CHECKSUM_AT = 148,
    CHECKSUM_BYTES = 8,
};

/* A fuzzer would hardly get past them. A field that does not start with 0 is left as damage. */
static void mend_checksums(uint8_t *shard, size_t bytes)
{
    for (uint8_t *block = shard; (size_t)(block - shard) + SF_TAR_BLOCK <= bytes;
         block += SF_TAR_BLOCK) {
        if (block[CHECKSUM_AT] != '0')
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
        for (size_t i = 0; i < SF_TAR_BLOCK; i++)
            sum += block[i];
        snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum & 0777777);
    }
}

static void unpack(uint8_t *shard, size_t bytes, sf_range place)
{
    const sf_stream_spec stream = {.locations = &(const char *){"/a.tar"},
                                   .shards = 1,
                                   .datasets = &(sf_dataset_spec){.shards = 1},
                                   .dataset_count = 1};
    const sf_descriptor sample = {
        .arena_offset = place.offset, .bytes = place.bytes, .shard_offset = place.offset};
    sf_mapping arena = {.bytes = bytes};
    arena.data = shard;
    sf_unpacked batch = {0};
    sf_failure failure;
    int rc = sf_unpack(&batch, &stream, &arena, &sample, 1, &failure);
    insist(rc == 0 || strcmp(failure.text, "out of memory") == 0);
    for (size_t i = 0; rc == 0 && i < batch.field_count; i++)
        insist(batch.fields[i].data + batch.fields[i].bytes <= shard + place.offset + place.bytes);
    sf_unpacked_free(&batch);
}

/* It is shown only what it asks for. Returns where the next window starts, or the shard's end. */
static uint64_t scan_window(uint8_t *shard, const sf_scan_plan *plan)
{
    sf_scan *scan = sf_tar_format.scan_open(plan);
    sf_view view = {0};
    sf_range need;
    sf_failure failure;
    int rc = -1;
    while (scan && (rc = sf_tar_format.scan_run(scan, &view, &need, &failure)) == SF_SCAN_NEED) {
        insist(need.bytes > 0 && need.offset + need.bytes <= plan->shard_bytes);
        view = (sf_view){shard + need.offset, need.offset, need.bytes};
    }
    uint64_t next = plan->shard_bytes;
    if (scan && went_well(rc, &failure)) {
        sf_scan_result result = sf_scan_take(scan);
        for (uint32_t i = 0; i < result.count; i++) {
            insist(result.spans[i].first >= (i ? result.spans[i - 1].end : 0));
            unpack(shard, plan->shard_bytes, sf_scan_range(&result, i, plan->start));
        }
        insist(!result.piece_goes_on || result.next_start > plan->start);
        next = result.piece_goes_on ? result.next_start : next;
        free(result.spans);
    }
    if (scan)
        sf_tar_format.scan_close(scan);
    return next;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    uint8_t *shard = bytes ? malloc(bytes) : NULL;
    if (!shard)
        return 0;
    mend_checksums(memcpy(shard, data, bytes), bytes);
    sf_filter *filter = NULL;
    sf_failure ignored;
    if (*data & 8 || *data == 'a') /* The seeds start with that letter. */
        sf_filter_parse("[[[\"cls\", \"==\", 7]], [[\"json.a\", \"not in\", []]]]", &filter,
                        &ignored);
    const sf_scan_plan common = {.filter = filter,
                                 .shard_bytes = bytes,
                                 .skips_damage = *data & 1,
                                 .is_head = *data & 2,
                                 .requirement = *data & 4 ? "cls/jpg;png" : NULL};
    sf_adjacency adjacency = {0};
    sf_table_writer writer = {.unit_bytes = SF_TAR_BLOCK};
    sf_scan_plan plan = common;
    plan.min_samples = 2;
    plan.adjacency = &adjacency;
    plan.observe = sf_table_observe;
    plan.observer = &writer;
    while (plan.start < bytes)
        plan.start = scan_window(shard, &plan);
    sf_table_finish(&writer);
    sf_table_writer_free(&writer);
    sf_adjacency_free(&adjacency);

    for (plan = common; plan.start < bytes; plan.start = plan.end) {
        plan.end = sf_min(plan.start + SF_TAR_BLOCK * (1 + (*data >> 4)), bytes);
        scan_window(shard, &plan);
    }
    sf_filter_free(filter);
    free(shard);
    return 0;
}

void make_seeds(seed_taker *take)
{
    static const uint8_t content[600];
    for (tar_format format = 0; format < TAR_FORMATS; format++) {
        char name[200];
        tar_buffer tar = {0};
        snprintf(name, sizeof name, "%0*d.jpg", format == TAR_USTAR ? 9 : 120, 1);
        tar_begin(&tar, format);
        tar_add_file(&tar, "a.jpg", content, sizeof content);
        tar_add_file(&tar, "a.cls", (const uint8_t *)"7", 1);
        tar_add_file(&tar, "b.json", (const uint8_t *)"{\"a\": [1]}", 10);
        tar_add_file(&tar, "c.json", (const uint8_t *)"[0.5]", 5);
        tar_add_directory(&tar, "d");
        tar_add_file(&tar, name, content, 0);
        tar_add_link(&tar, "README", "a.cls", false);
        tar_add_file(&tar, "d/b.seg.PNG", content, 3);
        tar_end(&tar);
        take(tar.data, tar.bytes);
        tar_free(&tar);
    }
}
