#include "io/formats/parquet/pages/integers.h"

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool read_zigzag(const uint8_t **at, const uint8_t *end, uint64_t *out)
{
    bool is_valid = read_varint(at, end, out);
    *out = *out >> 1 ^ -(*out & 1);
    return is_valid;
}

/* The caller has checked that the number's bits lie before `end`. */
static inline uint64_t unpack(const uint8_t *packed, const uint8_t *end, uint64_t bit,
                              uint32_t width)
{
    const uint8_t *at = packed + bit / 8;
    uint64_t word = 0;
    if (end - at >= 8)
        word = sf_load_u64(at);
    else
        for (unsigned i = 0; at + i < end; i++)
            word |= (uint64_t)at[i] << 8 * i;
    word >>= bit % 8;
    if (bit % 8 + width > 64)
        word |= (uint64_t)at[8] << (64 - bit % 8);
    return width < 64 ? word & ((UINT64_C(1) << width) - 1) : word;
}

static uint8_t unpack_high_first(const uint8_t *packed, uint64_t bit, uint32_t width)
{
    unsigned number = 0;
    for (uint64_t i = bit; i < bit + width; i++)
        number = number << 1 | (packed[i / 8] >> (7 - i % 8) & 1);
    return (uint8_t)number;
}

static bool open_run(sf_rle_reader *reader)
{
    uint64_t header;
    if (!read_varint(&reader->at, reader->end, &header) || header < 2 || header > UINT32_MAX)
        return false;
    uint64_t rest = (uint64_t)(reader->end - reader->at);
    uint32_t width = reader->width;
    reader->left = header & 1 ? header / 2 * 8 : header / 2;
    if (header & 1 && width > 0) {
        /* Some writers leave out the padding of the last group of eight. */
        uint64_t bytes = sf_min(header / 2 * width, rest);
        reader->run = SF_RUN_PACKED;
        reader->left = bytes * 8 / width;
        reader->packed = reader->at;
        reader->bit = 0;
        reader->at += bytes;
        return reader->left > 0;
    }
    uint32_t bytes = (width + 7) / 8;
    if (bytes > rest)
        return false;
    reader->run = SF_RUN_REPEATED;
    reader->repeated = (uint32_t)unpack(reader->at, reader->end, 0, 8 * bytes);
    reader->at += bytes;
    return (uint64_t)reader->repeated >> width == 0;
}

static void unpack_many(sf_rle_reader *reader, uint32_t *out, uint64_t count)
{
    const uint8_t *packed = reader->packed;
    uint32_t width = reader->width;
    uint64_t bit = reader->bit;
    uint64_t i = 0;
    if ((bit + count * width) / 8 + 8 <= (uint64_t)(reader->end - packed)) {
        uint64_t mask = (UINT64_C(1) << width) - 1;
        for (; i < count; i++, bit += width)
            out[i] = (uint32_t)(sf_load_u64(packed + bit / 8) >> bit % 8 & mask);
    }
    for (; i < count; i++, bit += width)
        out[i] = (uint32_t)unpack(packed, reader->end, bit, width);
    reader->bit = bit;
}

bool sf_rle_read(sf_rle_reader *reader, uint32_t *out, uint64_t count)
{
    while (count > 0) {
        if (reader->left == 0 && !open_run(reader))
            return false;
        uint64_t part = sf_min(count, reader->left);
        uint32_t repeated = reader->repeated;
        if (reader->run == SF_RUN_REPEATED)
            for (uint64_t i = 0; i < part; i++)
                out[i] = repeated;
        else
            unpack_many(reader, out, part);
        reader->left -= part;
        out += part;
        count -= part;
    }
    return true;
}

bool sf_rle_read_bytes(sf_rle_reader *reader, uint8_t *out, uint64_t count)
{
    while (count > 0) {
        if (reader->left == 0 && !open_run(reader))
            return false;
        uint64_t part = sf_min(count, reader->left);
        const sf_rle_reader run = *reader;
        if (run.run == SF_RUN_REPEATED)
            memset(out, (int)run.repeated, part);
        else if (run.run == SF_RUN_PACKED)
            for (uint64_t i = 0; i < part; i++)
                out[i] = (uint8_t)unpack(run.packed, run.end, run.bit + i * run.width, run.width);
        else
            for (uint64_t i = 0; i < part; i++)
                out[i] = unpack_high_first(run.packed, run.bit + i * run.width, run.width);
        reader->bit += part * run.width;
        reader->left -= part;
        out += part;
        count -= part;
    }
    return true;
}

bool sf_delta_open(sf_delta_reader *reader, const uint8_t *data, const uint8_t *end)
{
    *reader = (sf_delta_reader){.at = data, .end = end, .packed = data};
    uint64_t block_numbers;
    uint64_t count;
    if (!read_varint(&reader->at, end, &block_numbers) ||
        !read_varint(&reader->at, end, &reader->miniblocks) ||
        !read_varint(&reader->at, end, &count) || !read_zigzag(&reader->at, end, &reader->previous))
        return false;
    if (block_numbers > UINT32_MAX || reader->miniblocks == 0 ||
        reader->miniblocks > block_numbers || block_numbers % (8 * reader->miniblocks) != 0)
        return false;
    reader->miniblock_numbers = block_numbers / reader->miniblocks;
    /* The header's first number is read as a miniblock with one delta of zero. */
    reader->left = count > 0;
    reader->unopened = count - reader->left;
    return true;
}

static bool open_miniblock(sf_delta_reader *reader)
{
    if (reader->unopened == 0)
        return false;
    if (reader->widths_left == 0) {
        if (!read_zigzag(&reader->at, reader->end, &reader->min_delta) ||
            reader->miniblocks > (uint64_t)(reader->end - reader->at))
            return false;
        reader->widths = reader->at;
        reader->widths_left = reader->miniblocks;
        reader->at += reader->miniblocks;
    }
    reader->widths_left--;
    reader->width = *reader->widths++;
    reader->left = sf_min(reader->unopened, reader->miniblock_numbers);
    reader->unopened -= reader->left;
    uint64_t rest = (uint64_t)(reader->end - reader->at);
    if (reader->width > 64 || reader->left * reader->width > rest * 8)
        return false;
    reader->packed = reader->at;
    reader->bit = 0;
    reader->at += sf_min(reader->miniblock_numbers / 8 * reader->width, rest);
    return true;
}

bool sf_delta_read(sf_delta_reader *reader, uint64_t *out, uint64_t count)
{
    while (count > 0) {
        if (reader->left == 0 && !open_miniblock(reader))
            return false;
        uint64_t part = sf_min(count, reader->left);
        const uint8_t *packed = reader->packed;
        const uint8_t *end = reader->end;
        uint64_t number = reader->previous;
        uint64_t min_delta = reader->min_delta;
        uint64_t bit = reader->bit;
        uint32_t width = reader->width;
        for (uint64_t i = 0; i < part; i++, bit += width) {
            number += min_delta + unpack(packed, end, bit, width);
            out[i] = number;
        }
        reader->previous = number;
        reader->bit = bit;
        reader->left -= part;
        out += part;
        count -= part;
    }
    return true;
}

const uint8_t *sf_delta_end(sf_delta_reader reader)
{
    while (reader.unopened > 0)
        if (!open_miniblock(&reader))
            return NULL;
    return reader.at;
}
