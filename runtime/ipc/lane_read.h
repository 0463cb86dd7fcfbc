/* A feed of tokens packs its sequences itself, and asks the server for each lane's documents. Its
 * START message has reads in the place of cursors, and one slot answers it. That has the documents
 * of all reads in turn, and in the place of its cursors the answer to each read.
 *
 * A START without reads is answered with a cursor for each lane. Its `turn` is the lane's name, its
 * `before` the lane's weight, and its `nth` the number of its source's pieces. Its `offset` is 1 if
 * those are single samples, which only a place's `index` counts. */
#ifndef SF_RUNTIME_IPC_LANE_READ_H
#define SF_RUNTIME_IPC_LANE_READ_H

#include "runtime/ipc/ring.h"

#define SF_MAX_READ_DOCUMENTS 4096 /* in one slot */

/** Where a document lies in its lane. All zero is the lane's first. */
typedef struct {
    uint64_t nth;         /* of the lane's pieces, counted on through the passes */
    uint64_t offset;      /* of a window in that piece */
    uint64_t index;       /* among the samples that the lane gives from that window on */
    sf_frame_start frame; /* as in sf_lane_cursor */
} sf_lane_place;

typedef struct {
    /* A lane's name is its turn plus half of its source's first_cursor. */
    uint32_t lane;
    /* In a read, the stored bytes to give at least, as far as one window and the slot go. With 0
     * the server only loads the window ahead. In an answer, the number of documents. */
    uint32_t amount;
    sf_lane_place place; /* of the first document; in an answer, of the one after the last */
} sf_lane_read;

_Static_assert(sizeof(sf_lane_read) == sizeof(sf_lane_cursor), "one takes the place of the other");

#endif
