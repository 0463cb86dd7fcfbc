/* Describes the sources of a stream: one for a dataset, and several for a mix or a curriculum. */
#ifndef SF_BINDINGS_C_SOURCES_H
#define SF_BINDINGS_C_SOURCES_H

#include "bindings/c/shardfeed.h"
#include "runtime/client/draft.h"

/** Set the sources and weights of a draft that has its datasets. `datasets` has the settings of
 * each of those. Returns 0 or a negative cause. */
int sf_draft_sources(sf_draft *draft, const sf_settings *settings, const sf_settings *datasets,
                     sf_failure *failure);

/** Give each of `sources` the lanes that follow from the stream's order and weights. */
void sf_assign_source_lanes(const sf_stream_spec *stream, sf_mix_source_spec *sources);

#endif
