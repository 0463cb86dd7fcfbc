/* Resumes a feed from a state or a count. A state continues in its own order and with its own
 * lanes, unless the caller's settings name others. The server fixes both when a stream opens, so
 * such a state needs another client.
 *
 * The Python extension uses these calls, since it replaces its feed where C changes it in place. */
#ifndef SF_BINDINGS_C_RESUME_H
#define SF_BINDINGS_C_RESUME_H

#include "bindings/c/handles.h"

/** Find the order settings in which the feed would continue a state. Returns 0 if they are the
 * feed's present ones, 1 if they are not, or SF_CAUSE_SETTING if the state is damaged. */
int sf_feed_order_for_state(const sf_feed *feed, const char *json, size_t bytes,
                            sf_order_settings *order, sf_failure *failure);

/** Open a second feed that has the shards and settings of `feed` but those order settings, and no
 * image settings. Returns 0, with a feed that the caller closes, or a negative cause. */
int sf_feed_reopen(sf_feed *feed, const sf_order_settings *order, sf_feed **out,
                   sf_failure *failure);

/** Note that the caller moves the feed by a bare count of samples, which may call for a warning. */
void sf_feed_note_seek(sf_feed *feed, uint64_t samples);

#endif
