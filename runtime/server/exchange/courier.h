/* A courier is the thread of one channel. It opens a carrier, moves messages between that and the
 * mailbox, and decides how often. Nothing ever joins it, since a file system may hang for good. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_COURIER_H
#define SF_RUNTIME_SERVER_EXCHANGE_COURIER_H

#include "runtime/server/exchange/mailbox.h"

/** Start a courier, which holds the mailbox until that is closing and all has been sent. The caller
 * has the lock. Returns false if the system refuses. */
bool sf_courier_start(sf_mailbox *mailbox);

/** Wait until all couriers of this process have ended, or for timeout_ms. */
void sf_couriers_await(uint32_t timeout_ms);

#endif
