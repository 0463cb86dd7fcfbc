/* The warnings that a feed passes to its client, each at most once. */
#ifndef SF_RUNTIME_NOTICES_H
#define SF_RUNTIME_NOTICES_H

#include "runtime/feed.h"

/** Of the cost of the place and the settings that the feed has just started with. */
void sf_notices_of_start(sf_server_feed *feed, bool has_marks);
/** Of an epoch that is too short for a single batch. */
void sf_notices_of_no_batch(sf_server_feed *feed, uint64_t samples);
/** Of what the stream has met, and of long waits. Call it in each pump. */
void sf_notices_pass_on(sf_server_feed *feed);

/** Tell of each setting of a ready stream that is wasteful on so many machines. */
void sf_notices_of_machines(const sf_stream *stream, const sf_split *split, uint64_t machines,
                            void (*tell)(void *listener, const char *text), void *listener);

#endif
