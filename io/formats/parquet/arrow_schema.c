/* The value is an Arrow IPC message in base64, and the message is a FlatBuffer. A table in it
 * starts with the distance to its vtable, which has the offset of each field, or 0 for a default.
 * A position of 0 stands here for something that is absent or out of bounds. */
#include "io/formats/parquet/arrow_schema.h"

#include <openssl/evp.h>
#include <stdlib.h>

/* The numbers of Arrow's Message.fbs and Schema.fbs. */
enum {
    MESSAGE_HEADER = 2,
    SCHEMA_FIELDS = 1,
    FIELD_TYPE_NUMBER = 2,
    FIELD_TYPE = 3,
    FIELD_CHILDREN = 5,
    TYPE_TIMESTAMP = 10,
    TYPE_DURATION = 18,
    TIMESTAMP_ZONE = 1,
    DURATION_UNIT = 0,
    UNIT_MILLISECOND = 1,
    UNIT_NANOSECOND = 3,
};

enum {
    MAX_DEPTH = 128,
    MAX_ZONE_BYTES = 64,
};

typedef struct {
    const uint8_t *data;
    uint64_t bytes;
    sf_arrow_leaf *leaves;
    uint32_t count, found;
} message;

static uint32_t number_at(const message *self, uint64_t at, unsigned width)
{
    uint32_t value = 0;
    if (at > 0 && at < self->bytes && width <= self->bytes - at)
        memcpy(&value, self->data + at, width);
    return value;
}

static uint64_t follow(const message *self, uint64_t at)
{
    uint32_t distance = number_at(self, at, 4);
    return distance ? at + distance : 0;
}

static uint64_t field_at(const message *self, uint64_t table, unsigned field)
{
    uint64_t vtable = table - (uint64_t)(int32_t)number_at(self, table, 4);
    unsigned entry = 4 + 2 * field;
    if (entry + 2 > number_at(self, vtable, 2))
        return 0;
    uint32_t offset = number_at(self, vtable + entry, 2);
    return offset ? table + offset : 0;
}

static sf_thrift_text zone_at(const message *self, uint64_t string)
{
    uint32_t bytes = number_at(self, string, 4);
    bool is_valid = bytes > 0 && bytes <= MAX_ZONE_BYTES;
    for (uint32_t i = 0; is_valid && i < bytes; i++) {
        uint32_t letter = number_at(self, string + 4 + i, 1);
        is_valid = letter >= ' ' && letter <= '~';
    }
    return is_valid ? (sf_thrift_text){(const char *)self->data + string + 4, bytes}
                    : (sf_thrift_text){0};
}

static sf_arrow_leaf describe(const message *self, uint64_t field)
{
    uint32_t number = number_at(self, field_at(self, field, FIELD_TYPE_NUMBER), 1);
    uint64_t type = follow(self, field_at(self, field, FIELD_TYPE));
    sf_arrow_leaf leaf = {0};
    if (number == TYPE_TIMESTAMP) {
        leaf.zone = zone_at(self, follow(self, field_at(self, type, TIMESTAMP_ZONE)));
    } else if (number == TYPE_DURATION) {
        uint64_t at = field_at(self, type, DURATION_UNIT);
        uint32_t unit = at ? number_at(self, at, 2) : UNIT_MILLISECOND;
        leaf.is_duration = unit <= UNIT_NANOSECOND;
        leaf.decimals = (uint8_t)(3 * unit);
    }
    return leaf;
}

/* Every field leads to a leaf within MAX_DEPTH steps, and leaves are counted. That bounds the time
 * even if fields share their children. */
static bool walk(message *self, uint64_t fields, unsigned depth)
{
    uint32_t count = number_at(self, fields, 4);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t field = follow(self, fields + 4 + 4 * i);
        uint64_t children = follow(self, field_at(self, field, FIELD_CHILDREN));
        if (self->found == self->count || depth == MAX_DEPTH)
            return false;
        if (number_at(self, children, 4) == 0)
            self->leaves[self->found++] = describe(self, field);
        else if (!walk(self, children, depth + 1))
            return false;
    }
    return true;
}

sf_arrow_leaf *sf_arrow_schema_leaves(sf_thrift_text base64, uint32_t count)
{
    sf_arrow_leaf *leaves = calloc(1, count * sizeof *leaves + base64.bytes + 1);
    if (!leaves)
        return NULL;
    uint8_t *data = (uint8_t *)(leaves + count);
    int bytes = EVP_DecodeBlock(data, (const uint8_t *)base64.data, (int)base64.bytes);
    if (bytes < 8)
        return leaves;
    message self = {.data = data, .bytes = (uint64_t)bytes, .leaves = leaves, .count = count};
    /* The message follows its size, which since Arrow 0.15 follows a marker. */
    uint64_t root = follow(&self, memcmp(data, "\xff\xff\xff\xff", 4) == 0 ? 8 : 4);
    uint64_t schema = follow(&self, field_at(&self, root, MESSAGE_HEADER));
    if (!walk(&self, follow(&self, field_at(&self, schema, SCHEMA_FIELDS)), 0) ||
        self.found != count)
        memset(leaves, 0, count * sizeof *leaves);
    return leaves;
}
