/* The calls on a feed that the Python extension needs beyond those of shardfeed.h. */
#ifndef SF_BINDINGS_C_FEED_H
#define SF_BINDINGS_C_FEED_H

#include "bindings/c/handles.h"
#include "bindings/c/settings.h"

/** As sf_feed_open(), but it calls `on_wait` each second while it waits for the server's listings.
 * `on_wait` may be NULL. */
int sf_feed_open_with_callback(const sf_settings *settings, sf_token_settings tokens,
                               sf_wait_callback *on_wait, sf_feed **out, sf_error *err);

/** As sf_feed_next(), but it does not count the batch as handed over to the trainer. Returns 0,
 * SF_CLIENT_END, SF_CLIENT_TIMEOUT or a negative cause. Unless 0, *out is NULL. */
int sf_feed_take(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_failure *failure);

/** Close the feed's connections. The next call that needs the server opens them again. Borrowed
 * batches stay valid. */
void sf_feed_disconnect(sf_feed *feed);

/** Close feed->successor, if there is one. */
void sf_feed_drop_successor(sf_feed *feed);

/** Turn a client's result into that of shardfeed.h, as sf_report() does for a failure. */
int sf_report_wait(int rc, const sf_failure *failure, sf_error *err);

#endif
