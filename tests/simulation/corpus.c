#include "tests/simulation/corpus.h"

#include "io/index/index_file.h"
#include "io/index/index_table.h"
#include "io/shard/layer.h"
#include "tests/simulation/origin.h"

#include <zstd.h>

enum {
    MAX_FIELD_BYTES = 12000,
    TYPE_AT = 156, /* the offset of a tar header's type */
};

static void fill_shard(corpus *data, tar_buffer *tar, size_t bytes, rng *random)
{
    static uint8_t field[MAX_FIELD_BYTES];
    tar_format format = (tar_format)rng_below(random, TAR_FORMATS);
    tar_begin(tar, format);
    for (; tar->bytes < bytes; data->samples++) {
        int width = format != TAR_USTAR && rng_one_in(random, 2) ? 120 : 6;
        for (uint64_t nth = 0, fields = 1 + rng_below(random, 3); nth < fields; nth++) {
            char name[200];
            size_t field_bytes = rng_below(random, nth ? 300 : MAX_FIELD_BYTES);
            snprintf(name, sizeof name, "%0*" PRIu64 ".f%" PRIu64, width, data->samples, nth);
            memset(field, 'x', field_bytes);
            rng_fill(random, field, field_bytes / 2);
            tar_add_file(tar, name, field, field_bytes);
            if (rng_one_in(random, 10))
                tar_add_directory(tar, "folder");
        }
    }
    tar_end(tar);
}

/* Overwrite single bytes and longer stretches at the starts of random blocks. Small samples have
 * many headers, so some of those are hit. */
static void damage(tar_buffer *tar, rng *random)
{
    for (size_t left = tar->bytes / 20000; left > 0; left--) {
        size_t at = rng_below(random, tar->bytes / 512) * 512 + 3;
        if (at > 512 && tar->data[at - 3 - 512 + TYPE_AT] == 'L')
            continue; /* a GNU long name has no checksum, so it would pass for another key */
        memset(tar->data + at, 0xee, rng_one_in(random, 6) ? sf_min(3000, tar->bytes - at) : 1);
    }
}

void corpus_make(corpus *data, uint64_t seed, size_t bytes, bool is_damaged, bool is_compressed)
{
    static const size_t shares[CORPUS_SHARDS] = {30, 0, 5, 45, 20};
    rng random = {seed};
    *data = (corpus){.is_damaged = is_damaged, .is_compressed = is_compressed};
    for (size_t i = 0; i < CORPUS_SHARDS; i++) {
        tar_buffer *tar = &data->shards[i].tar;
        fill_shard(data, tar, bytes * shares[i] / 100, &random);
        if (is_damaged)
            damage(tar, &random);
        size_t room = ZSTD_compressBound(tar->bytes);
        uint8_t *stored = data->shards[i].stored = malloc(room);
        size_t stored_bytes = tar->bytes;
        if (is_compressed)
            stored_bytes = ZSTD_compress(stored, room, tar->data, tar->bytes, 1);
        else
            memcpy(stored, tar->data, tar->bytes);
        if (is_damaged && rng_one_in(&random, 2))
            stored_bytes = i == 1 ? 0 : stored_bytes - rng_below(&random, stored_bytes / 2);
        data->shards[i].stored_bytes = stored_bytes;
        data->listed[data->listed_count++] = (uint8_t)i;
        data->total_bytes += stored_bytes;
    }
}

static sf_table_writer index_table_of(const tar_buffer *tar)
{
    const sf_format *format = sf_shard_format(&(sf_shard){0});
    sf_table_writer writer = {.unit_bytes = format->unit_bytes};
    sf_scan *scan = format->scan_open(&(sf_scan_plan){.shard_bytes = tar->bytes,
                                                      .min_bytes = UINT64_MAX,
                                                      .observe = sf_table_observe,
                                                      .observer = &writer});
    sf_range need;
    sf_failure failure;
    assert_int_equal(format->scan_run(scan, &(sf_view){tar->data, 0, tar->bytes}, &need, &failure),
                     SF_SCAN_DONE);
    format->scan_close(scan);
    assert_true(sf_table_finish(&writer));
    return writer;
}

static void make_index(corpus *data)
{
    static sf_shard shards[MAX_LISTED_SHARDS];
    static sf_index_entry entries[MAX_LISTED_SHARDS];
    static uint8_t *tables[MAX_LISTED_SHARDS];
    sf_table_writer writers[CORPUS_SHARDS];
    for (size_t i = 0; i < CORPUS_SHARDS; i++)
        writers[i] = index_table_of(&data->shards[i].tar);
    for (uint32_t i = 0; i < data->listed_count; i++) {
        const sf_table_writer *writer = &writers[data->listed[i]];
        shards[i] = (sf_shard){.location = origin_locations()[i],
                               .bytes = data->shards[data->listed[i]].stored_bytes};
        entries[i] =
            (sf_index_entry){.shard_bytes = shards[i].bytes,
                             .samples = writer->samples,
                             .table_bytes = writer->bytes,
                             .table_checksum = sf_index_checksum(writer->table, writer->bytes)};
        tables[i] = writer->table;
        data->samples += writer->samples;
        data->total_bytes += shards[i].bytes;
    }
    FILE *stream = open_memstream(&data->index, &data->index_bytes);
    assert_true(sf_index_write(stream, &(sf_index){shards, data->listed_count, entries, tables}));
    assert_int_equal(fclose(stream), 0);
    for (size_t i = 0; i < CORPUS_SHARDS; i++)
        sf_table_writer_free(&writers[i]);
}

void corpus_make_large(corpus *data, size_t shard_bytes, size_t sample_bytes, bool is_uneven)
{
    const size_t last = CORPUS_SHARDS - 1;
    uint8_t *field = calloc(2, sample_bytes);
    rng random = {0};
    *data = (corpus){.listed_count = MAX_LISTED_SHARDS};
    for (size_t i = 0; i < CORPUS_SHARDS; i++) {
        tar_buffer *tar = &data->shards[i].tar;
        size_t mean = is_uneven && i == last ? sample_bytes / 10 : sample_bytes;
        tar_begin(tar, TAR_USTAR);
        for (unsigned nth = 0; tar->bytes < shard_bytes - 2 * sample_bytes; nth++) {
            char name[20];
            snprintf(name, sizeof name, "%06u.jpg", nth);
            /* A header and the padding add 768 bytes on average. */
            tar_add_file(tar, name, field, sf_max(mean / 2 + rng_below(&random, mean), 769) - 768);
        }
        tar_end(tar);
        data->shards[i].stored = exact_copy(tar->data, tar->bytes);
        data->shards[i].stored_bytes = tar->bytes;
    }
    free(field);
    for (size_t i = 0; i < MAX_LISTED_SHARDS; i++)
        data->listed[i] = (uint8_t)(11 * i >= 10 * (size_t)MAX_LISTED_SHARDS ? last : i % last);
    make_index(data);
}

void corpus_free(corpus *data)
{
    for (size_t i = 0; i < CORPUS_SHARDS; i++) {
        tar_free(&data->shards[i].tar);
        free(data->shards[i].stored);
    }
    free(data->index);
}
