/* The input is an index of two shards. Checksums are taken to be right. */
#include "io/index/index_file.h"
#include "io/index/index_table.h"
#include "tests/fuzz/target.h"

enum {
    SHARDS = 2,
    SHARD_BYTES = 1 << 20,
};

static const sf_shard shards[SHARDS] = {{.location = "/a.tar", .bytes = SHARD_BYTES},
                                        {.location = "/b.tar", .bytes = SHARD_BYTES}};

static void read_table(const uint8_t *table, size_t bytes)
{
    sf_table_sample sample;
    uint64_t end = 0;
    for (sf_table_cursor cursor = {0}; sf_table_next(&cursor, 512, table, bytes, &sample);) {
        insist(end <= sample.start && sample.start < sample.end);
        insist(sample.field_set < cursor.field_sets);
        insist(!sample.fields ||
               sample.fields + sample.fields_bytes <= (const char *)table + bytes);
        end = sample.end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_failure failure;
    sf_index_entry entries[SHARDS];
    uint64_t head_bytes;
    read_table(data, bytes);
    went_well(sf_index_read(data, bytes, shards, SHARDS, entries, &failure), &failure);
    if (!went_well(sf_index_head_bytes(data, bytes, &head_bytes, &failure), &failure))
        return 0;
    uint8_t *head = malloc(head_bytes);
    if (!head)
        return 0;
    uint32_t checksum = sf_index_checksum(data, head_bytes - 4);
    memcpy(head, data, head_bytes);
    for (size_t i = 0; i < 4; i++)
        head[head_bytes - 4 + i] = (uint8_t)(checksum >> 8 * i);
    if (went_well(sf_index_read_head(head, head_bytes, shards, SHARDS, entries, &failure),
                  &failure)) {
        for (size_t i = 0; i < SHARDS; i++)
            read_table(data + entries[i].table_offset, entries[i].table_bytes);
    }
    free(head);
    return 0;
}

void make_seeds(seed_taker *take)
{
    sf_table_writer writer = {.unit_bytes = 512};
    for (uint64_t i = 0; i < 9; i++) {
        uint64_t start = i * i * 2048;
        sf_scan_event event = {.role = i % 3 ? SF_ROLE_NEW_KEY : SF_ROLE_SAME_KEY,
                               .range = {start, 1024},
                               .cut_limit = i ? writer.latest_start + 1 : 0,
                               .field = i % 4 ? "jpg" : "cls",
                               .field_bytes = 3};
        insist(sf_table_observe(&writer, &event));
    }
    insist(sf_table_finish(&writer));
    sf_index_entry entry = {.shard_bytes = SHARD_BYTES,
                            .samples = writer.samples,
                            .table_bytes = writer.bytes,
                            .table_checksum = sf_index_checksum(writer.table, writer.bytes)};
    sf_index index = {shards, SHARDS, (sf_index_entry[]){entry, entry},
                      (uint8_t *[]){writer.table, writer.table}};
    char *file;
    size_t bytes;
    FILE *stream = open_memstream(&file, &bytes);
    insist(stream && sf_index_write(stream, &index) && fclose(stream) == 0);
    take(file, bytes);
    free(file);
    sf_table_writer_free(&writer);
}
