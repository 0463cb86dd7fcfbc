/* Loads a window that no lane has queued. It runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SHAPING_WINDOW_SUPPLY_H
#define SF_RUNTIME_SERVER_SHAPING_WINDOW_SUPPLY_H

#include "runtime/server/stream/consumer.h"

typedef struct {
    sf_mix_source *source;
    sf_piece piece;
    uint64_t offset;
    bool wants_bytes; /* otherwise its spans will do */
    bool is_due;
} sf_window_demand;

/** Take the next step towards a window whose samples can be put into a batch. Once that has begun,
 * *held is the window, which the caller releases. Returns 0, a negative cause, or SF_PENDING: call
 * it again in a later pump, with the same *held. */
int sf_window_supply(sf_consumer *consumer, const sf_window_demand *demand, sf_window **held,
                     sf_failure *failure);

/** Release a window, if there is one, and clear the pointer. */
static inline void sf_window_let_go(sf_window **held)
{
    if (*held)
        sf_window_release(*held);
    *held = NULL;
}

#endif
