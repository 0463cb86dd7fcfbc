#include "io/formats/values/record_format.h"

#include "io/formats/values/value_reader.h"

static bool has_header_at(const sf_view *view, uint64_t offset)
{
    return offset == 0 && sf_view_holds(view, 0, 4) && memcmp(view->data, "PAR1", 4) == 0;
}

static void prefetch(const uint8_t *data, uint64_t bytes)
{
    /* The heads of small fields lie at the start of a record, or after a large field at its end. */
    __builtin_prefetch(data);
    if (bytes > 64) {
        __builtin_prefetch(data + 64);
        __builtin_prefetch(data + bytes - 1);
    }
}

static int fail_corrupt(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SYSTEM, "a row in shared memory is corrupt");
}

static int pass_members(sf_items members, sf_field_sink *sink, void *owner, sf_failure *failure)
{
    while (sf_items_remain(&members)) {
        sf_value_view name;
        sf_value_view value;
        if (!sf_items_read(&members, &name) || !sf_items_read(&members, &value) ||
            name.head.kind != SF_VALUE_TEXT)
            return fail_corrupt(failure);
        const sf_stored_field field = {
            .name = (const char *)name.payload,
            .name_bytes = name.head.bytes,
            .data = value.payload,
            .bytes = value.head.bytes,
            .value = (const sf_packed_value *)(const void *)value.payload - 1,
        };
        if (!sink(owner, &field))
            return sf_fail_memory(failure);
    }
    return 0;
}

int sf_pass_members(const sf_packed_value *row, sf_field_sink *sink, void *owner,
                    sf_failure *failure)
{
    return pass_members(sf_items_of(row), sink, owner, failure);
}

static int unpack(const sf_stored_sample *sample, sf_field_sink *sink, void *owner,
                  sf_failure *failure)
{
    const sf_view *view = &sample->view;
    if (view->bytes < sizeof(sf_record) || (uintptr_t)view->data % SF_VALUE_ALIGNMENT != 0)
        return fail_corrupt(failure);
    const sf_record *record = (const sf_record *)(const void *)view->data;
    sf_items room = sf_items_within(&record->fields, view->bytes - sizeof record->row);
    sf_value_view row;
    if (!sf_items_read(&room, &row) || row.head.kind != SF_VALUE_STRUCT)
        return fail_corrupt(failure);
    return pass_members(sf_items_in(&row), sink, owner, failure);
}

const sf_format sf_record_format = {
    .name = "Parquet",
    .unit_bytes = 1, /* of offsets in the file; the server aligns records by itself */
    .has_header_at = has_header_at,
    .prefetch = prefetch,
    .unpack = unpack,
};
