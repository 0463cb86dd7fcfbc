#include "tests/simulation/corpus.h"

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
    }
}

void corpus_free(corpus *data)
{
    for (size_t i = 0; i < CORPUS_SHARDS; i++) {
        tar_free(&data->shards[i].tar);
        free(data->shards[i].stored);
    }
}
