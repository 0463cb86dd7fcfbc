#include "io/index/index_table.h"

#include "io/formats/fields.h"

#include <stdatomic.h>

/* The flags in a sample's first number. Each HAS_ flag says that a further number follows. */
enum {
    SAME_KEY = 1,
    HAS_GAP = 2,
    HAS_LEAD = 4,
    HAS_FIELD_SET = 8,
    FLAG_BITS = 4,
    MAX_NUMBER_BYTES = 10,
    /* Only so many recent sets of fields are searched, and an older one is written again. That
     * bounds the cost where every sample has its own field names. */
    SEARCHED_SETS = 256,
};

/* No number in a valid table has more bits, so sums of the numbers cannot overflow. */
#define MAX_BITS 42

static inline bool get_number(const uint8_t *table, size_t bytes, size_t *at, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; *at < bytes && shift < MAX_BITS; shift += 7) {
        uint8_t byte = table[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool get_field_set(sf_table_cursor *cursor, const uint8_t *table, size_t bytes,
                          sf_table_sample *sample)
{
    uint64_t set;
    if (!get_number(table, bytes, &cursor->at, &set) || set > cursor->field_sets)
        return false;
    cursor->field_set = (uint32_t)set;
    if (set < cursor->field_sets)
        return true;
    uint64_t text_bytes;
    if (!get_number(table, bytes, &cursor->at, &text_bytes) || text_bytes > bytes - cursor->at)
        return false;
    sample->fields = (const char *)table + cursor->at;
    sample->fields_bytes = text_bytes;
    cursor->at += text_bytes;
    cursor->field_sets++;
    return true;
}

bool sf_table_next(sf_table_cursor *cursor, uint64_t unit_bytes, const uint8_t *table, size_t bytes,
                   sf_table_sample *sample)
{
    uint64_t head;
    uint64_t gap = 0;
    *sample = (sf_table_sample){0};
    if (!get_number(table, bytes, &cursor->at, &head) ||
        (head & HAS_GAP && !get_number(table, bytes, &cursor->at, &gap)) ||
        (head & HAS_LEAD && !get_number(table, bytes, &cursor->at, &cursor->lead)) ||
        (head & HAS_FIELD_SET && !get_field_set(cursor, table, bytes, sample)) ||
        cursor->field_sets == 0 || head >> FLAG_BITS == 0)
        return false;
    sample->start = cursor->end + gap * unit_bytes;
    sample->end = sample->start + (head >> FLAG_BITS) * unit_bytes;
    if (cursor->lead)
        sample->cut_limit = (cursor->lead % 2 ? cursor->start : sample->start) +
                            (cursor->lead - 1) / 2 * unit_bytes + 1;
    sample->same_key = head & SAME_KEY;
    sample->field_set = cursor->field_set;
    cursor->start = sample->start;
    cursor->end = sample->end;
    return true;
}

size_t sf_table_read_name(const char *stored, size_t bytes, char *name)
{
    bytes = sf_min(bytes, SF_MAX_FIELD_NAME_BYTES);
    for (size_t i = 0; i < bytes; i++)
        name[i] = (char)(stored[i] == sf_table_name_byte('/') ? '/' : stored[i]);
    return bytes;
}

bool sf_table_read_frames(const sf_table_cursor *cursor, const uint8_t *table, size_t bytes,
                          sf_frames *frames)
{
    size_t at = cursor->at;
    uint64_t decoded = 0;
    for (sf_frame_start frame;
         get_number(table, bytes, &at, &frame.stored) &&
         get_number(table, bytes, &at, &frame.decoded) &&
         get_number(table, bytes, &at, &frame.check) && frame.decoded > decoded;
         decoded = frame.decoded) {
        if (!sf_frames_add(frames, frame))
            return false;
    }
    return true;
}

static void put_number(sf_table_writer *writer, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        writer->table[writer->bytes++] = (uint8_t)(value | 0x80);
    writer->table[writer->bytes++] = (uint8_t)value;
}

/* The lead encodes the cut limit. It counts from the start of this sample (even) or of the one
 * before (odd), so that it is mostly the same for each sample and need not be written. */
static uint64_t lead_of(const sf_table_sample *sample, uint64_t earlier_start, uint64_t unit_bytes)
{
    if (sample->cut_limit == 0)
        return 0;
    uint64_t header = sample->cut_limit - 1;
    return header < sample->start ? (header - earlier_start) / unit_bytes * 2 + 1
                                  : (header - sample->start) / unit_bytes * 2 + 2;
}

static size_t find_field_set(const sf_table_writer *writer)
{
    const sf_strings *sets = &writer->field_sets;
    for (size_t i = sets->count; i > 0 && sets->count - i < SEARCHED_SETS; i--) {
        if (strcmp(sets->items[i - 1], writer->fields) == 0)
            return i - 1;
    }
    return sets->count;
}

bool sf_table_finish(sf_table_writer *writer)
{
    const sf_table_sample *sample = &writer->current;
    sf_table_cursor *written = &writer->written;
    uint64_t unit_bytes = writer->unit_bytes;
    if (sample->end == 0)
        return true;
    if (writer->is_damaged)
        memcpy(writer->fields, SF_TABLE_DAMAGED, writer->fields_bytes = sizeof SF_TABLE_DAMAGED);
    writer->is_damaged = false;
    size_t text_bytes = writer->fields_bytes - 1;
    writer->fields[text_bytes] = 0;
    size_t set = find_field_set(writer);
    bool is_new = set == writer->field_sets.count;
    size_t max_bytes = writer->bytes + (size_t)5 * MAX_NUMBER_BYTES + text_bytes;
    if (!sf_vector_reserve(&writer->table, &writer->capacity, max_bytes, 1) ||
        (is_new && !sf_strings_adopt(&writer->field_sets, strdup(writer->fields))))
        return false;

    uint64_t gap = (sample->start - written->end) / unit_bytes;
    uint64_t lead = lead_of(sample, written->start, unit_bytes);
    unsigned flags = (sample->same_key ? SAME_KEY : 0) | (gap ? HAS_GAP : 0) |
                     (lead != written->lead ? HAS_LEAD : 0) |
                     (is_new || set != written->field_set ? HAS_FIELD_SET : 0);
    put_number(writer, (sample->end - sample->start) / unit_bytes << FLAG_BITS | flags);
    if (flags & HAS_GAP)
        put_number(writer, gap);
    if (flags & HAS_LEAD)
        put_number(writer, lead);
    if (flags & HAS_FIELD_SET)
        put_number(writer, set);
    if (is_new) {
        put_number(writer, text_bytes);
        memcpy(writer->table + writer->bytes, writer->fields, text_bytes);
        writer->bytes += text_bytes;
    }
    *written = (sf_table_cursor){
        .start = sample->start, .end = sample->end, .lead = lead, .field_set = (uint32_t)set};
    writer->samples++;
    writer->current.end = writer->fields_bytes = 0;
    return true;
}

bool sf_table_write_frames(sf_table_writer *writer, const sf_frames *frames)
{
    size_t max_bytes = writer->bytes + frames->count * 3 * MAX_NUMBER_BYTES;
    if (!sf_vector_reserve(&writer->table, &writer->capacity, max_bytes, 1))
        return false;
    /* No window starts in a later frame. Whether the scan has passed those depends on timing. */
    size_t count = sf_frames_up_to(frames, writer->written.start);
    for (size_t i = 0; i < count; i++) {
        put_number(writer, frames->items[i].stored);
        put_number(writer, frames->items[i].decoded);
        put_number(writer, frames->items[i].check);
    }
    return true;
}

static bool mark_dropped(sf_table_writer *writer)
{
    size_t bytes = sizeof SF_TABLE_DROPPED - 1;
    if (!sf_vector_reserve(&writer->fields, &writer->fields_capacity, writer->fields_bytes + bytes,
                           1))
        return false;
    memmove(writer->fields + bytes, writer->fields, writer->fields_bytes);
    memcpy(writer->fields, SF_TABLE_DROPPED, bytes);
    writer->fields_bytes += bytes;
    return true;
}

bool sf_table_observe(void *observer, const sf_scan_event *event)
{
    sf_table_writer *writer = observer;
    if (event->role == SF_ROLE_DROPPED)
        return mark_dropped(writer);
    if (event->role == SF_ROLE_DAMAGE) {
        writer->is_damaged = writer->current.end != 0;
        return true;
    }
    atomic_store_explicit(&writer->latest_start, event->range.offset, memory_order_relaxed);
    writer->members_end = event->range.offset + event->range.bytes;
    if (event->role == SF_ROLE_NONE)
        return true;
    if (event->role != SF_ROLE_FIELD) {
        if (!sf_table_finish(writer))
            return false;
        writer->current = (sf_table_sample){.start = event->range.offset,
                                            .same_key = event->role == SF_ROLE_SAME_KEY};
    }
    /* The extra room takes the slash, or SF_TABLE_DAMAGED in place of all the names. */
    if (!sf_vector_reserve(&writer->fields, &writer->fields_capacity,
                           writer->fields_bytes + event->field_bytes + sizeof SF_TABLE_DAMAGED, 1))
        return false;
    for (size_t i = 0; i < event->field_bytes; i++)
        writer->fields[writer->fields_bytes++] =
            (char)(writer->has_rows ? sf_table_name_byte(event->field[i])
                                    : sf_field_char(event->field[i]));
    writer->fields[writer->fields_bytes++] = '/';
    writer->current.end = writer->members_end;
    writer->current.cut_limit = event->cut_limit;
    return true;
}

void sf_table_writer_free(sf_table_writer *writer)
{
    free(writer->table);
    free(writer->fields);
    sf_strings_free(&writer->field_sets);
    *writer = (sf_table_writer){0};
}
