/* A place as JSON, with all that must agree for it to mean the same. docs/formats.md describes the
 * format. */
#ifndef SF_RUNTIME_CLIENT_STATE_H
#define SF_RUNTIME_CLIENT_STATE_H

#include "runtime/ipc/protocol.h"
#include "runtime/ipc/resume_point.h"

/** The caller frees *json. */
int sf_state_write(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                   const sf_resume_point *place, char **json, sf_failure *failure);

/** Fill `place`, which has sf_resume_point_bytes(), if the state is sound and from such a stream.
 * Otherwise the place is undefined. A list of states gives the furthest cursor of each lane. */
int sf_state_read(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                  const char *json, size_t bytes, sf_resume_point *place, sf_failure *failure);

/** Read only the epoch. */
int sf_state_epoch(const char *json, size_t bytes, uint64_t *epoch, sf_failure *failure);

#endif
