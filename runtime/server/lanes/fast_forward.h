/* Lets a seek in order 2 pass over whole passes and rounds without queueing their windows. That
 * takes the size of a pass, or counts that are known without reading. It only saves time: the
 * round queue reaches the same position without it. It runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_FAST_FORWARD_H
#define SF_RUNTIME_SERVER_LANES_FAST_FORWARD_H

#include "runtime/server/lanes/lanes.h"

/** One source's progress. Set it to all zero at the start of each seek. */
typedef struct {
    enum {
        SF_FORWARD_IDLE,
        SF_FORWARD_ADDING,
        SF_FORWARD_DONE
    } state;
    uint64_t pass;
    uint32_t stage;
    uint64_t group; /* the next to add, which is also the round in which it starts */
    uint64_t total; /* the source's samples up to the end of all earlier groups */
    uint64_t added_groups, added_samples; /* in this seek, which gives a group's mean */
    /* A leap adds the groups up to leap_group in storage order, which is much quicker. */
    uint64_t leap_group;   /* 0 if none is under way */
    uint64_t leap_piece;   /* the number of the next piece to add */
    uint64_t leap_samples; /* so far */
    uint64_t longest_leap; /* in groups; it is halved by each leap that passes the target */
    bool has_more;         /* it has stopped only to let other work run */
} sf_fast_forward;

/** Move the lanes close to where their source has given `target` samples. Returns 0 if it can do no
 * more for now, a negative cause, or SF_PENDING: call it again when the dataset's waker is called,
 * or soon if has_more is set. */
int sf_fast_forward_run(sf_fast_forward *forward, sf_lanes *lanes, uint64_t target,
                        sf_failure *failure);

#endif
