/* The messages in which machines share windows' tables. A message says who sends it, and then has
 * any number of items. docs/formats.md has the encoding. These functions do no I/O. */
#ifndef SF_RUNTIME_SERVER_DATASET_TABLE_MESSAGE_H
#define SF_RUNTIME_SERVER_DATASET_TABLE_MESSAGE_H

#include "runtime/server/dataset/table_store.h"

#define SF_ANY_RANK UINT32_MAX

typedef struct {
    uint64_t key;    /* a hash of the stream's data and order */
    uint64_t sender; /* a random number that tells this run of the stream from all others */
    uint32_t world_size;
} sf_table_message_head;

typedef enum {
    SF_ITEM_RANK,   /* The sender has `rank`. */
    SF_ITEM_TABLE,  /* `record` is the table of a window. */
    SF_ITEM_ASK,    /* The sender lacks a window's table, and asks the machine of `rank` for it. */
    SF_ITEM_MISSED, /* The sender takes `rank` for absent, and scans its lanes. */
    SF_ITEM_PING,   /* The sender asks every machine for an echo. */
    SF_ITEM_ECHO,   /* The sender has had a ping from `heard`, so both run at the same time. */
    SF_ITEM_SAMPLE, /* `sample` of `source` has unusual fields; see io/formats/adjacency.h. */
    SF_ITEM_TARGET, /* `sealed` has the signed URL of a shard; see io/cloud/sealed_targets.h. */
    SF_ITEM_KINDS,
} sf_item_kind;

/** Only the members that belong to its kind are encoded. */
typedef struct {
    sf_item_kind kind;
    uint32_t rank;
    uint32_t source; /* with `id`, this names a window */
    sf_window_id id;
    uint64_t pass, item; /* of an SF_ITEM_ASK: where the sender's order has the window's piece */
    sf_table_record record;
    uint64_t heard;
    sf_adjacency_sample sample;
    const uint8_t *sealed; /* borrowed */
    size_t sealed_bytes;
} sf_table_message_item;

/** Start a message in an empty encoder. Items follow, and sf_encode_checksum() ends it. */
void sf_table_message_head_encode(sf_encoder *encoder, const sf_table_message_head *head);
void sf_table_message_item_encode(sf_encoder *encoder, const sf_table_message_item *item);

/** Check a message from outside, and read its head. Returns false if it is damaged, malformed or of
 * another version. Otherwise *items borrows the message, and is at its first item. */
bool sf_table_message_head_decode(const uint8_t *message, size_t bytes, sf_table_message_head *head,
                                  sf_decoder *items);
/** Read the next item. Returns false after the last. The caller checks its rank and its window. */
bool sf_table_message_item_decode(sf_decoder *items, sf_table_message_item *item);

#endif
