/* The encodings of the exchange. A list of parts is each part's length in 32 bits, then its bytes.
 * A bundle is a head with a checksum, then a list of messages. Numbers are in the machine's byte
 * order, so a machine with another one finds no valid bundle. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_BUNDLE_H
#define SF_RUNTIME_SERVER_EXCHANGE_BUNDLE_H

#include "runtime/server/exchange/channel.h"

/** Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t bytes;
} sf_part;

/** Bytes from malloc. All zero is empty. */
typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
} sf_part_buffer;

/** These return false, and change nothing, if memory is short. The first adds no length. */
bool sf_part_buffer_extend(sf_part_buffer *buffer, const void *data, size_t bytes);
bool sf_part_buffer_add(sf_part_buffer *buffer, const void *data, size_t bytes);
void sf_part_buffer_free(sf_part_buffer *buffer);

/** Take the first part off a list. Returns false if the list has no whole part. */
bool sf_part_take(sf_part *list, sf_part *part);

/** Who sends a bundle. `writer` is drawn anew each time that a transport is opened. */
typedef struct {
    uint64_t key, writer;
} sf_sender;

#define SF_BUNDLE_MAX_LIST_BYTES (SF_CHANNEL_MAX_MESSAGE_BYTES + sizeof(uint32_t))
#define SF_BUNDLE_MAX_BYTES (SF_BUNDLE_MAX_LIST_BYTES + 32)

/** Append a bundle of a list of at most SF_BUNDLE_MAX_LIST_BYTES. Returns false if memory is short.
 */
bool sf_bundle_write(sf_part_buffer *buffer, sf_sender sender, sf_part messages);

/** Find the first whole and sound bundle in *rest, and move *rest past it. Returns false, and
 * leaves *rest alone, if there is none. `messages` points into *rest, and is a well-formed list. */
bool sf_bundle_find(sf_part *rest, sf_sender *sender, sf_part *messages);

#endif
