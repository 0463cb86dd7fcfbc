#include "io/formats/parquet/pages/page_reader.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#define USUAL_HEADER_BYTES (16 * SF_KIB)

typedef struct {
    sf_page_header header;
    const uint8_t *body; /* as stored */
} stored_page;

static uint64_t end_of(sf_range range)
{
    return range.offset + range.bytes;
}

static int ask(uint64_t offset, uint64_t bytes, sf_decode_need *need)
{
    need->range = (sf_range){offset, bytes};
    return SF_DECODE_NEED_INPUT;
}

/* Find the page at the start of `rest`. */
static int find_page(sf_parquet_codec codec, const sf_view *view, sf_range rest, stored_page *page,
                     sf_decode_need *need, sf_failure *failure)
{
    if (!sf_view_holds(view, rest.offset, 1))
        return ask(rest.offset, sf_min(rest.bytes, USUAL_HEADER_BYTES), need);
    const uint8_t *data = view->data + (rest.offset - view->offset);
    uint64_t most = sf_min(rest.bytes, SF_MAX_PAGE_HEADER_BYTES);
    uint64_t seen = sf_min(view->offset + view->bytes - rest.offset, most);
    sf_page_header *header = &page->header;
    sf_thrift_error error = sf_page_header_parse(data, (uint32_t)seen, header);
    if (error == SF_THRIFT_SHORT && seen < most)
        return ask(rest.offset, sf_min(4 * seen + USUAL_HEADER_BYTES, most), need);
    if (error == SF_THRIFT_SHORT && most < rest.bytes)
        return sf_fail_damage(failure, "its header is damaged, or above the limit of %d MiB",
                              (int)(SF_MAX_PAGE_HEADER_BYTES / SF_MIB));
    if (error)
        return sf_fail_damage(failure, "its header is damaged");

    uint64_t bytes = (uint64_t)header->header_bytes + header->stored_bytes;
    uint64_t larger = sf_max(header->stored_bytes, header->decoded_bytes);
    if (bytes > rest.bytes)
        return sf_fail_damage(failure, "it ends after its column chunk");
    if (codec == SF_PARQUET_UNCOMPRESSED
            ? header->decoded_bytes != header->stored_bytes
            : !sf_page_codec_can_give(codec, header->stored_bytes, header->decoded_bytes))
        return sf_fail_damage(failure, "its header gives an impossible size");
    if (larger > SF_MAX_PAGE_BYTES)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "it has %" PRIu64 " bytes, above the limit of %d GiB; write smaller pages",
                       larger, (int)(SF_MAX_PAGE_BYTES / SF_GIB));
    if (!sf_view_holds(view, rest.offset, bytes))
        return ask(rest.offset, bytes, need);
    page->body = data + header->header_bytes;
    return 0;
}

/* Check the page's CRC, and give what follows its first level_bytes, decompressed. */
static int open_body(sf_page_reader *reader, const stored_page *page, uint64_t level_bytes,
                     sf_page_buffer *buffer, sf_byte_array *body, sf_failure *failure)
{
    const sf_page_header *header = &page->header;
    sf_page_context *context = reader->context;
    if (header->has_crc && crc32_gzip_refl(0, page->body, header->stored_bytes) != header->crc)
        return sf_fail_damage(failure, "it fails its CRC");
    if (level_bytes > sf_min(header->stored_bytes, header->decoded_bytes))
        return sf_fail_damage(failure, "its levels are larger than the page");
    *body = (sf_byte_array){page->body + level_bytes, header->stored_bytes - level_bytes};
    /* Arrow before 3.0 compressed v2 pages, and said that it had not. */
    if (reader->part->codec == SF_PARQUET_UNCOMPRESSED ||
        (!header->is_compressed && header->stored_bytes == header->decoded_bytes))
        return 0;

    uint64_t bytes = header->decoded_bytes - level_bytes;
    int rc = sf_page_buffer_reserve(&context->memory, buffer, bytes, 0, failure);
    if (rc == 0)
        rc = sf_page_decompress(&context->codecs, reader->part->codec, body->data, body->bytes,
                                buffer->data, bytes, failure);
    *body = (sf_byte_array){buffer->data, bytes};
    return rc;
}

/* A dictionary without compression is read in place if its view will last, and is otherwise copied.
 */
static int load_dictionary(sf_page_reader *reader, const stored_page *page, bool view_lasts,
                           sf_failure *failure)
{
    if (reader->has_dictionary || page->header.kind != SF_PAGE_DICTIONARY)
        return sf_fail_damage(failure, "its column chunk does not have exactly one dictionary");
    sf_page_buffer *buffer = &reader->dictionary_buffer;
    sf_byte_array body;
    int rc = open_body(reader, page, 0, buffer, &body, failure);
    if (rc == 0 && body.data == page->body && !view_lasts) {
        rc = sf_page_buffer_reserve(&reader->context->memory, buffer, body.bytes, 0, failure);
        if (rc == 0)
            body.data = memcpy(buffer->data, body.data, body.bytes);
    }
    if (rc)
        return rc;
    reader->has_dictionary = true;
    reader->context->page_bytes += body.bytes;
    return sf_page_values_set_dictionary(&reader->values, &page->header, body.data, body.bytes,
                                         failure);
}

static int load_distant_dictionary(sf_page_reader *reader, const sf_view *view,
                                   sf_decode_need *need, sf_failure *failure)
{
    sf_range range = reader->part->dictionary;
    if (!sf_view_holds(view, range.offset, range.bytes)) {
        if (range.bytes > SF_MAX_PAGE_HEADER_BYTES + SF_MAX_PAGE_BYTES)
            return sf_fail(failure, SF_CAUSE_DATA, "its dictionary is above the limit of %d GiB",
                           (int)(SF_MAX_PAGE_BYTES / SF_GIB));
        need->is_dictionary = true;
        return ask(range.offset, range.bytes, need);
    }
    stored_page page;
    reader->offset = range.offset;
    int rc = find_page(reader->part->codec, view, range, &page, need, failure);
    return rc ? rc : load_dictionary(reader, &page, true, failure);
}

static uint32_t level_width(uint8_t max_level)
{
    return max_level ? 32 - (uint32_t)__builtin_clz(max_level) : 0;
}

/* Take one kind of levels from the start of a v1 page's body. */
static bool take_levels(sf_byte_array *body, uint32_t encoding, uint8_t max_level, uint64_t count,
                        sf_rle_reader *levels)
{
    uint32_t width = level_width(max_level);
    if (width == 0)
        return true;
    uint64_t bytes;
    if (encoding == SF_ENCODING_RLE && body->bytes >= 4) {
        bytes = 4 + (uint64_t)sf_load_u32(body->data);
        if (bytes > body->bytes)
            return false;
        *levels = sf_rle_open(body->data + 4, bytes - 4, width);
    } else {
        bytes = (count * width + 7) / 8;
        if (encoding != SF_ENCODING_BIT_PACKED || bytes > body->bytes)
            return false;
        *levels = sf_rle_open_packed(body->data, bytes, width, SF_RUN_PACKED_HIGH_FIRST);
    }
    *body = (sf_byte_array){body->data + bytes, body->bytes - bytes};
    return true;
}

static int load_data(sf_page_reader *reader, const stored_page *page, sf_failure *failure)
{
    const sf_page_header *header = &page->header;
    const sf_parquet_leaf *leaf = reader->leaf;
    uint64_t level_bytes = (uint64_t)header->repetition_bytes + header->definition_bytes;
    sf_byte_array body;
    int rc = open_body(reader, page, level_bytes, &reader->page_buffer, &body, failure);
    if (rc)
        return rc;
    reader->context->page_bytes += level_bytes + body.bytes;
    if (header->kind == SF_PAGE_DATA_V2) {
        reader->repetitions =
            sf_rle_open(page->body, header->repetition_bytes, level_width(leaf->max_repetition));
        reader->definitions =
            sf_rle_open(page->body + header->repetition_bytes, header->definition_bytes,
                        level_width(leaf->max_definition));
    } else if (!take_levels(&body, header->repetition_encoding, leaf->max_repetition,
                            header->values, &reader->repetitions) ||
               !take_levels(&body, header->definition_encoding, leaf->max_definition,
                            header->values, &reader->definitions)) {
        return sf_fail_damage(failure, "its levels are damaged");
    }
    reader->left = header->values;
    reader->values_seen += header->values;
    return sf_page_values_open(&reader->values, header->encoding, body.data, body.bytes, failure);
}

int sf_page_reader_next(sf_page_reader *reader, const sf_leaf_input *input, sf_decode_need *need,
                        sf_failure *failure)
{
    const sf_parquet_part *part = reader->part;
    sf_range rest = {reader->next_offset, end_of(part->pages) - reader->next_offset};
    stored_page page;
    reader->offset = rest.offset;
    need->is_dictionary = false;
    int rc = find_page(part->codec, &input->pages, rest, &page, need, failure);
    if (rc)
        return rc;

    const sf_page_header *header = &page.header;
    if (sf_encoding_has_dictionary(header->encoding) && header->kind != SF_PAGE_DICTIONARY &&
        !reader->has_dictionary && part->dictionary.bytes > 0)
        return load_distant_dictionary(reader, &input->dictionary, need, failure);

    reader->next_offset += (uint64_t)header->header_bytes + header->stored_bytes;
    reader->context->page_bytes += header->header_bytes;
    if (header->kind == SF_PAGE_DICTIONARY)
        return load_dictionary(reader, &page, sf_view_holds(&input->pages, rest.offset, rest.bytes),
                               failure);
    return header->values > 0 ? load_data(reader, &page, failure) : 0;
}

bool sf_page_reader_has_next(const sf_page_reader *reader)
{
    const sf_parquet_part *part = reader->part;
    return reader->next_offset < end_of(part->pages) &&
           (part->values == 0 || reader->values_seen < part->values);
}

void sf_page_reader_init(sf_page_reader *reader, sf_page_context *context,
                         const sf_parquet_leaf *leaf, const sf_parquet_part *part)
{
    *reader = (sf_page_reader){.context = context,
                               .leaf = leaf,
                               .part = part,
                               .next_offset = part->pages.offset,
                               .offset = part->pages.offset};
    sf_page_values_init(&reader->values, leaf, &context->memory);
}

void sf_page_reader_free(sf_page_reader *reader)
{
    sf_page_values_free(&reader->values);
    sf_page_buffer_free(&reader->context->memory, &reader->page_buffer);
    sf_page_buffer_free(&reader->context->memory, &reader->dictionary_buffer);
}
