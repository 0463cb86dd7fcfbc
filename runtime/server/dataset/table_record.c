#include "runtime/server/dataset/table_record.h"

#include "io/index/index_file.h"

/* Each HAS_ flag says that a further part follows. The usual flags fit into one byte. */
enum {
    HAS_SKIPPED = 1,
    HAS_SAMPLE_UNITS = 2,
    HAS_NEXT_UNITS = 4,
    HAS_SPANS = 8,
    GOES_ON = 16,
    HAS_FRAME = 32,
    IS_DAMAGED = 64,
    STARTS_DAMAGED = 128,
    IS_FOLLOWED = 256,
    IS_NESTED = 512,
    HAS_BUCKETS = 1024,
    ALL_FLAGS = 2047,
};

enum {
    MAX_NUMBER_BYTES = 10,
    CHECKSUM_BYTES = 4,
};

static bool reserve(sf_encoder *encoder, size_t bytes)
{
    encoder->failed = encoder->failed || !sf_vector_reserve(&encoder->data, &encoder->capacity,
                                                            encoder->bytes + bytes, 1);
    return !encoder->failed;
}

void sf_encode_bytes(sf_encoder *encoder, const void *data, size_t bytes)
{
    if (bytes == 0 || !reserve(encoder, bytes))
        return;
    memcpy(encoder->data + encoder->bytes, data, bytes);
    encoder->bytes += bytes;
}

void sf_encode_number(sf_encoder *encoder, uint64_t value)
{
    if (!reserve(encoder, MAX_NUMBER_BYTES))
        return;
    for (; value >= 0x80; value >>= 7)
        encoder->data[encoder->bytes++] = (uint8_t)(value | 0x80);
    encoder->data[encoder->bytes++] = (uint8_t)value;
}

void sf_encode_checksum(sf_encoder *encoder)
{
    if (!reserve(encoder, CHECKSUM_BYTES))
        return;
    uint32_t checksum = sf_index_checksum(encoder->data, encoder->bytes);
    for (unsigned i = 0; i < CHECKSUM_BYTES; i++)
        encoder->data[encoder->bytes++] = (uint8_t)(checksum >> 8 * i);
}

sf_decoder sf_decode_checked(const uint8_t *data, size_t bytes)
{
    if (bytes < CHECKSUM_BYTES)
        return (sf_decoder){.failed = true};
    bytes -= CHECKSUM_BYTES;
    uint32_t checksum = 0;
    for (unsigned i = 0; i < CHECKSUM_BYTES; i++)
        checksum |= (uint32_t)data[bytes + i] << 8 * i;
    return (sf_decoder){data, data + bytes, checksum != sf_index_checksum(data, bytes)};
}

uint64_t sf_decode_number(sf_decoder *decoder, uint64_t max)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && sf_decoder_has_more(decoder); shift += 7) {
        uint8_t byte = *decoder->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (value > max)
            break;
        if (byte < 0x80)
            return value;
    }
    decoder->failed = true;
    return 0;
}

const uint8_t *sf_decode_bytes(sf_decoder *decoder, size_t bytes)
{
    decoder->failed = decoder->failed || bytes > (size_t)(decoder->end - decoder->at);
    if (decoder->failed)
        return NULL;
    decoder->at += bytes;
    return decoder->at - bytes;
}

void sf_table_record_set_spans(sf_table_record *record, const sf_scan_result *table,
                               uint64_t lead_bytes, sf_encoder *spans)
{
    for (uint32_t i = 0; i < table->count; i++) {
        sf_span span = table->spans[i];
        uint64_t gap =
            i ? span.first - table->spans[i - 1].end : lead_bytes / table->unit_bytes + span.first;
        sf_encode_number(spans, 2 * (uint64_t)(span.end - span.first) + (gap > 0));
        if (gap > 0)
            sf_encode_number(spans, gap);
    }
    record->spans = spans->data;
    record->span_bytes = spans->failed ? 0 : spans->bytes;
}

sf_table_record sf_table_record_from_scan(const sf_scan_result *table, const sf_scan_plan *plan,
                                          bool is_damaged, sf_encoder *spans)
{
    /* The later pieces of a compressed shard are not scanned, so their tables have no unit. */
    uint64_t unit_bytes = sf_max(table->unit_bytes, 1);
    bool has_next = table->piece_goes_on || (plan->end && table->next_start > plan->start &&
                                             table->next_start < plan->shard_bytes);
    sf_table_record record = {
        .count = table->count,
        .skipped = table->skipped,
        .piece_goes_on = table->piece_goes_on,
        .is_followed = table->is_followed,
        .nested = table->nested,
        .starts_damaged = table->starts_damaged,
        .is_damaged = is_damaged,
        .sample_units = table->sample_bytes / unit_bytes,
        .next_units = has_next ? (table->next_start - plan->start) / unit_bytes : 0,
        .next_frame = table->next_frame,
    };
    if (spans)
        sf_table_record_set_spans(&record, table, 0, spans);
    return record;
}

/* Read the span that follows one that ends at `end`. */
static sf_span decode_span(sf_decoder *decoder, uint32_t end)
{
    uint64_t head = sf_decode_number(decoder, 2 * (uint64_t)UINT32_MAX + 1);
    uint64_t first = end + (head % 2 ? sf_decode_number(decoder, UINT32_MAX) : 0);
    decoder->failed |= head < 2 || first + head / 2 > UINT32_MAX;
    return (sf_span){(uint32_t)first, (uint32_t)(first + head / 2), 0};
}

bool sf_table_record_to_scan(const sf_table_record *record, const sf_scan_plan *plan,
                             uint32_t unit_bytes, sf_scan_result *table, uint64_t *origin)
{
    *table = (sf_scan_result){
        .count = record->count,
        .unit_bytes = unit_bytes,
        .skipped = record->skipped,
        .sample_bytes = record->sample_units * unit_bytes,
        .next_start =
            record->next_units ? plan->start + record->next_units * unit_bytes : plan->shard_bytes,
        .next_frame = record->next_frame,
        .piece_goes_on = record->piece_goes_on,
        .is_followed = record->is_followed,
        .nested = record->nested,
        .starts_damaged = record->starts_damaged,
    };
    if (!origin || record->count == 0)
        return true;
    table->spans = malloc(record->count * sizeof *table->spans);
    if (!table->spans)
        return false;
    sf_decoder decoder = {record->spans, record->spans + record->span_bytes, false};
    sf_span span = {0};
    uint32_t lead = 0;
    for (uint32_t i = 0; i < record->count; i++) {
        span = decode_span(&decoder, span.end);
        lead = i ? lead : span.first;
        table->spans[i] = (sf_span){span.first - lead, span.end - lead, 0};
    }
    *origin = plan->start + (uint64_t)lead * unit_bytes;
    return true;
}

static unsigned flag_if(bool condition, unsigned flag)
{
    return condition ? flag : 0;
}

void sf_table_record_encode(sf_encoder *encoder, const sf_table_record *record)
{
    const uint64_t parts[] = {record->skipped, record->sample_units, record->next_units,
                              record->span_bytes};
    unsigned flags =
        flag_if(record->piece_goes_on, GOES_ON) |
        flag_if(record->next_frame.stored > 0, HAS_FRAME) |
        flag_if(record->is_damaged, IS_DAMAGED) | flag_if(record->starts_damaged, STARTS_DAMAGED) |
        flag_if(record->is_followed, IS_FOLLOWED) | flag_if(record->nested, IS_NESTED) |
        flag_if(record->buckets != NULL, HAS_BUCKETS);
    for (unsigned i = 0; i < SF_COUNT(parts); i++)
        flags |= flag_if(parts[i] > 0, (unsigned)HAS_SKIPPED << i);
    sf_encode_number(encoder, flags);
    sf_encode_number(encoder, record->count);
    for (unsigned i = 0; i < SF_COUNT(parts); i++) {
        if (parts[i] > 0)
            sf_encode_number(encoder, parts[i]);
    }
    sf_encode_bytes(encoder, record->spans, record->span_bytes);
    sf_encode_bytes(encoder, record->buckets, record->buckets ? record->count : 0);
    if (flags & HAS_FRAME) {
        sf_encode_number(encoder, record->next_frame.stored);
        sf_encode_number(encoder, record->next_frame.decoded);
        sf_encode_number(encoder, record->next_frame.check);
    }
}

sf_table_record sf_table_record_decode(sf_decoder *decoder)
{
    uint64_t flags = sf_decode_number(decoder, ALL_FLAGS);
    sf_table_record record = {
        .count = (uint32_t)sf_decode_number(decoder, UINT32_MAX),
        .piece_goes_on = flags & GOES_ON,
        .is_followed = flags & IS_FOLLOWED,
        .nested = flags & IS_NESTED,
        .starts_damaged = flags & STARTS_DAMAGED,
        .is_damaged = flags & IS_DAMAGED,
    };
    if (flags & HAS_SKIPPED)
        record.skipped = (uint32_t)sf_decode_number(decoder, UINT32_MAX - record.count);
    if (flags & HAS_SAMPLE_UNITS)
        record.sample_units = sf_decode_number(decoder, SF_UNSIZED);
    if (flags & HAS_NEXT_UNITS)
        record.next_units = sf_decode_number(decoder, SF_UNSIZED);
    uint64_t span_bytes = flags & HAS_SPANS ? sf_decode_number(decoder, UINT32_MAX) : 0;
    record.spans = sf_decode_bytes(decoder, span_bytes);
    record.span_bytes = span_bytes;
    record.buckets = flags & HAS_BUCKETS ? sf_decode_bytes(decoder, record.count) : NULL;
    if (decoder->failed)
        return (sf_table_record){0};
    if (flags & HAS_FRAME) {
        record.next_frame.stored = sf_decode_number(decoder, SF_UNSIZED);
        record.next_frame.decoded = sf_decode_number(decoder, SF_UNSIZED);
        record.next_frame.check = sf_decode_number(decoder, UINT64_MAX);
    }
    return record;
}

bool sf_table_record_is_valid(const sf_table_record *record)
{
    if (record->piece_goes_on && record->next_units == 0)
        return false;
    if (record->span_bytes == 0)
        return true;
    sf_decoder decoder = {record->spans, record->spans + record->span_bytes, false};
    sf_span span = {0};
    for (uint32_t i = 0; i < record->count && !decoder.failed; i++)
        span = decode_span(&decoder, span.end);
    return !decoder.failed && decoder.at == decoder.end;
}

static bool same_or_unknown(uint64_t a, uint64_t b)
{
    return a == b || a == 0 || b == 0;
}

bool sf_table_records_agree(const sf_table_record *a, const sf_table_record *b)
{
    return a->count == b->count && a->skipped == b->skipped &&
           (!a->buckets || !b->buckets || memcmp(a->buckets, b->buckets, a->count) == 0) &&
           a->piece_goes_on == b->piece_goes_on &&
           same_or_unknown(a->sample_units, b->sample_units) &&
           same_or_unknown(a->next_units, b->next_units) &&
           same_or_unknown(a->span_bytes, b->span_bytes) &&
           (!a->span_bytes || !b->span_bytes || memcmp(a->spans, b->spans, a->span_bytes) == 0);
}
