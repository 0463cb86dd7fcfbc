#include "runtime/server/exchange/bundle.h"

#include "io/base/vector.h"

#include <isa-l/crc.h>

/* The last character is the version of this format. */
static const char magic[8] = {'s', 'f', 'b', 'u', 'n', 'd', 'l', '1'};

typedef struct {
    char magic[8];
    uint32_t checksum; /* of all that follows it */
    uint32_t list_bytes;
    sf_sender sender;
} bundle_head;

_Static_assert(sizeof(bundle_head) == SF_BUNDLE_MAX_BYTES - SF_BUNDLE_MAX_LIST_BYTES, "no padding");

static bool reserve(sf_part_buffer *buffer, size_t more_bytes)
{
    return sf_vector_reserve(&buffer->data, &buffer->capacity, buffer->bytes + more_bytes, 1);
}

bool sf_part_buffer_extend(sf_part_buffer *buffer, const void *data, size_t bytes)
{
    if (!reserve(buffer, bytes))
        return false;
    if (bytes > 0)
        memcpy(buffer->data + buffer->bytes, data, bytes);
    buffer->bytes += bytes;
    return true;
}

bool sf_part_buffer_add(sf_part_buffer *buffer, const void *data, size_t bytes)
{
    uint32_t length = (uint32_t)bytes;
    return reserve(buffer, sizeof length + bytes) &&
           sf_part_buffer_extend(buffer, &length, sizeof length) &&
           sf_part_buffer_extend(buffer, data, bytes);
}

void sf_part_buffer_free(sf_part_buffer *buffer)
{
    free(buffer->data);
    *buffer = (sf_part_buffer){0};
}

bool sf_part_take(sf_part *list, sf_part *part)
{
    uint32_t length;
    if (list->bytes < sizeof length)
        return false;
    memcpy(&length, list->data, sizeof length);
    if (length > list->bytes - sizeof length)
        return false;
    *part = (sf_part){list->data + sizeof length, length};
    *list = (sf_part){part->data + length, list->bytes - sizeof length - length};
    return true;
}

static uint32_t checksum_of(const bundle_head *head, const uint8_t *list)
{
    size_t from = offsetof(bundle_head, list_bytes);
    uint32_t sum = crc32_gzip_refl(0, (const uint8_t *)head + from, sizeof *head - from);
    return crc32_gzip_refl(sum, list, head->list_bytes);
}

bool sf_bundle_write(sf_part_buffer *buffer, sf_sender sender, sf_part messages)
{
    bundle_head head = {.list_bytes = (uint32_t)messages.bytes, .sender = sender};
    memcpy(head.magic, magic, sizeof magic);
    head.checksum = checksum_of(&head, messages.data);
    return reserve(buffer, sizeof head + messages.bytes) &&
           sf_part_buffer_extend(buffer, &head, sizeof head) &&
           sf_part_buffer_extend(buffer, messages.data, messages.bytes);
}

static bool is_list(sf_part list)
{
    for (sf_part part; sf_part_take(&list, &part);) {
    }
    return list.bytes == 0;
}

bool sf_bundle_find(sf_part *rest, sf_sender *sender, sf_part *messages)
{
    bundle_head head;
    if (rest->bytes < sizeof head)
        return false;
    const uint8_t *end = rest->data + rest->bytes;
    for (const uint8_t *at = rest->data;
         (at = memmem(at, (size_t)(end - at), magic, sizeof magic)) &&
         (size_t)(end - at) >= sizeof head;
         at++) {
        memcpy(&head, at, sizeof head);
        sf_part list = {at + sizeof head, head.list_bytes};
        if (list.bytes > sf_min(SF_BUNDLE_MAX_LIST_BYTES, (size_t)(end - list.data)) ||
            head.checksum != checksum_of(&head, list.data) || !is_list(list))
            continue;
        *sender = head.sender;
        *messages = list;
        *rest = (sf_part){list.data + list.bytes, (size_t)(end - list.data) - list.bytes};
        return true;
    }
    return false;
}
