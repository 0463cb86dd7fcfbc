/* The sequencer for order 1 where an epoch is one pass over a dataset that is read in windows.
 * Lanes end at different times, so a position can be found only by counting every lane up to it,
 * whichever lanes this rank uses. sampler/weave.h and sampler/slice.h have the arithmetic.
 *
 * Both times and distances are in rounds of the weave. */
#ifndef SF_RUNTIME_SERVER_STREAM_WEAVE_SEQUENCER_H
#define SF_RUNTIME_SERVER_STREAM_WEAVE_SEQUENCER_H

#include "runtime/server/stream/sequencer.h"

extern const sf_sequencer_ops sf_weave_sequencer;

#endif
