#include "io/formats/tar/filter_row.h"

#include "io/base/vector.h"
#include "io/formats/fields.h"
#include "io/formats/jsonl/json_values.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    const char *start, *end;
} span;

typedef int member_reader(sf_filter_row *row, span data, sf_failure *failure);

void sf_filter_row_free(sf_filter_row *row)
{
    free(row->data);
    free(row->values);
}

static size_t bytes_of(span text)
{
    return (size_t)(text.end - text.start);
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static span trim(span text)
{
    while (text.start < text.end && is_space(*text.start))
        text.start++;
    while (text.start < text.end && is_space(text.end[-1]))
        text.end--;
    return text;
}

static bool put(sf_filter_row *row, sf_packed_value head, const void *payload)
{
    size_t heads = sf_packed_bytes(&head) / sizeof head;
    if (!sf_vector_reserve(&row->values, &row->capacity, row->used + heads, sizeof head))
        return false;
    sf_packed_value *value = row->values + row->used;
    value[heads - 1] = (sf_packed_value){0};
    *value = head;
    memcpy(value + 1, payload, head.bytes);
    row->used += heads;
    return true;
}

static int add_member(sf_filter_row *row, sf_packed_value head, const void *payload,
                      sf_failure *failure)
{
    if (row->used * sizeof head + head.bytes > SF_MAX_VALUE_BYTES)
        return sf_fail(failure, SF_CAUSE_DATA, "a filter reads at most 1 GiB of a sample");
    const sf_packed_value name = {.kind = SF_VALUE_TEXT, .bytes = (uint32_t)row->field_bytes};
    if ((row->used == 0 && !put(row, (sf_packed_value){.kind = SF_VALUE_STRUCT}, "")) ||
        !put(row, name, row->field) || !put(row, head, payload))
        return sf_fail_memory(failure);
    row->values->bytes = (uint32_t)((row->used - 1) * sizeof head);
    return 0;
}

static int add_as(sf_filter_row *row, sf_value_kind kind, span data, sf_failure *failure)
{
    const sf_packed_value head = {.kind = (uint8_t)kind, .bytes = (uint32_t)bytes_of(data)};
    return add_member(row, head, data.start, failure);
}

static int read_text(sf_filter_row *row, span data, sf_failure *failure)
{
    return add_as(row, SF_VALUE_TEXT, data, failure);
}

static int read_integer(sf_filter_row *row, span data, sf_failure *failure)
{
    data = trim(data);
    const char *digits = data.start;
    if (digits < data.end && (*digits == '+' || *digits == '-'))
        data.start += *digits++ == '+';
    bool is_valid = digits < data.end;
    for (; is_valid && digits < data.end; digits++)
        is_valid = *digits >= '0' && *digits <= '9';
    return is_valid ? add_as(row, SF_VALUE_BIG_INT, data, failure)
                    : sf_fail_damage(failure, "not an integer");
}

static bool wants_key(const void *owner, const char *key, size_t key_bytes)
{
    const sf_filter_row *row = owner;
    char path[SF_MAX_FILTER_PATH_BYTES];
    size_t bytes = row->field_bytes + 1 + key_bytes;
    if (bytes > sizeof path)
        return false;
    memcpy(path, row->field, row->field_bytes);
    path[row->field_bytes] = '.';
    memcpy(path + row->field_bytes + 1, key, key_bytes);
    return sf_filter_reads(row->filter, path, bytes);
}

/* The parser takes only objects, so any other document is parsed as the one member of an object. */
static int read_bare_json(sf_filter_row *row, span data, sf_failure *failure)
{
    static const char opening[] = "{\"\":";
    size_t bytes = strlen(opening) + bytes_of(data) + 1;
    uint8_t *text = malloc(bytes);
    if (!text)
        return sf_fail_memory(failure);
    memcpy(mempcpy(text, opening, strlen(opening)), data.start, bytes_of(data));
    text[bytes - 1] = '}';
    const sf_packed_value *object;
    int rc = sf_json_parse_object(text, bytes, NULL, &object, failure);
    free(text);
    if (rc < 0)
        return rc;
    const sf_packed_value *value = sf_packed_next(object + 1);
    if (sf_packed_next(value) != sf_packed_next(object))
        return sf_fail_damage(failure, "not valid JSON: it goes on after its first value");
    return add_member(row, *value, value + 1, failure);
}

static int read_json(sf_filter_row *row, span data, sf_failure *failure)
{
    span trimmed = trim(data);
    if (trimmed.start == trimmed.end || *trimmed.start != '{')
        return read_bare_json(row, data, failure);
    const sf_packed_value *object;
    int rc = sf_json_parse_object((const uint8_t *)data.start, bytes_of(data),
                                  &(sf_json_choice){wants_key, row}, &object, failure);
    return rc < 0 ? rc : add_member(row, *object, object + 1, failure);
}

/* bindings/python/shardfeed/_codecs/decoders.py has the same extensions. */
static member_reader *reader_of(const char *field)
{
    static const struct {
        const char *extension;
        member_reader *read;
    } readers[] = {
        {"json", read_json},       {"jsn", read_json},    {"txt", read_text},
        {"text", read_text},       {"cls", read_integer}, {"cls2", read_integer},
        {"transcript", read_text}, {"id", read_integer},  {"index", read_integer},
        {"inx", read_integer},
    };
    const char *dot = strrchr(field, '.');
    for (size_t i = 0; i < SF_COUNT(readers); i++) {
        if (strcmp(dot ? dot + 1 : field, readers[i].extension) == 0)
            return readers[i].read;
    }
    return NULL;
}

/* Take the current member for the buckets, if no earlier alternative has come. */
static void measure_member(sf_filter_row *row)
{
    const sf_bucket_rule *rule = sf_filter_buckets(row->filter);
    row->reads_image = false;
    if (!rule || rule->kind == SF_MEASURE_VALUE)
        return;
    int choice = sf_field_choice(rule->name, row->field, row->field_bytes) + 1;
    if (choice == 0 || (row->measured_choice && row->measured_choice < choice))
        return;
    row->measured_choice = choice;
    row->reads_image = rule->kind == SF_MEASURE_ASPECT;
    row->measured = row->reads_image
                        ? (sf_measurement){SF_MEASURED_NO_IMAGE, 0}
                        : (sf_measurement){SF_MEASURED_NUMBER, (double)row->unread.bytes};
}

static bool is_by_value(const sf_filter *filter)
{
    return sf_filter_buckets(filter) && sf_filter_buckets(filter)->kind == SF_MEASURE_VALUE;
}

bool sf_filter_row_offer(sf_filter_row *row, const char *field, size_t field_bytes, sf_range data)
{
    if (!row->filter || field_bytes > SF_MAX_FILTER_PATH_BYTES)
        return false;
    for (size_t i = 0; i < field_bytes; i++)
        row->field[i] = sf_field_char(field[i]);
    row->field[field_bytes] = 0;
    row->field_bytes = field_bytes;
    row->unread = data;
    row->data_bytes = 0;
    measure_member(row);
    bool is_named = is_by_value(row->filter)
                        ? sf_filter_reads(row->filter, row->field, field_bytes)
                        : sf_filter_paths_from(row->filter, row->field, field_bytes) != 0;
    return row->reads_image || (is_named && reader_of(row->field));
}

static int accept_data(sf_filter_row *row, const void *bytes, size_t count, sf_failure *failure)
{
    span data = {bytes, (const char *)bytes + count};
    if (count >= strlen(BYTE_ORDER_MARK) &&
        memcmp(bytes, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        data.start += strlen(BYTE_ORDER_MARK);
    int rc = reader_of(row->field)(row, data, failure);
    if (rc == 0 && is_by_value(row->filter))
        rc = sf_filter_measure(row->filter, row->values, &row->measured, failure);
    if (rc == 0)
        rc = sf_filter_test(row->filter, row->values, failure);
    if (rc < 0)
        return rc;
    row->is_kept = rc;
    row->paths |= sf_filter_paths_in(row->filter, row->values);
    return 0;
}

int sf_filter_row_read(sf_filter_row *row, const sf_view *view, sf_failure *failure)
{
    sf_range *unread = &row->unread;
    if (unread->bytes == 0)
        return row->reads_image ? 0 : accept_data(row, "", 0, failure);
    if (unread->bytes > SF_MAX_JSON_BYTES && !row->reads_image)
        return sf_fail(failure, SF_CAUSE_DATA, "a filter reads members of at most 256 MiB");
    if (!sf_view_holds(view, unread->offset, 1))
        return SF_PENDING;
    const uint8_t *here = view->data + (unread->offset - view->offset);
    size_t bytes = sf_min(unread->bytes, view->offset + view->bytes - unread->offset);
    *unread = (sf_range){unread->offset + bytes, unread->bytes - bytes};
    if (row->reads_image && row->data_bytes == 0 && sf_measure_image(here, bytes, &row->measured))
        return 0;
    if (unread->bytes == 0 && row->data_bytes == 0 && !row->reads_image)
        return accept_data(row, here, bytes, failure);
    /* The parts are copied, since going back in a compressed shard is costly. */
    if (!sf_vector_reserve(&row->data, &row->data_capacity, row->data_bytes + bytes, 1))
        return sf_fail_memory(failure);
    memcpy(row->data + row->data_bytes, here, bytes);
    row->data_bytes += bytes;
    if (row->reads_image)
        return sf_measure_image(row->data, row->data_bytes, &row->measured) || !unread->bytes
                   ? 0
                   : SF_PENDING;
    return unread->bytes ? SF_PENDING : accept_data(row, row->data, row->data_bytes, failure);
}
