/* The sequencer for order 1 where no lane ends before the epoch does: with an epoch_size, in a mix,
 * or with pieces of one sample. sampler/mixer.h slices a batch by arithmetic alone, so only the
 * lanes that this rank uses have to be counted. The others stay passive.
 *
 * Times are in rounds of each source's own weave, and distances are in positions. */
#ifndef SF_RUNTIME_SERVER_STREAM_MIXER_SEQUENCER_H
#define SF_RUNTIME_SERVER_STREAM_MIXER_SEQUENCER_H

#include "runtime/server/stream/sequencer.h"

extern const sf_sequencer_ops sf_mixer_sequencer;

#endif
