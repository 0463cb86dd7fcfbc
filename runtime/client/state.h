/* Writes and reads states. A state is a resume point as JSON, together with the settings and the
 * facts about the shards that must be the same wherever it is loaded. docs/formats.md describes the
 * format. */
#ifndef SF_RUNTIME_CLIENT_STATE_H
#define SF_RUNTIME_CLIENT_STATE_H

#include "runtime/ipc/protocol.h"
#include "runtime/ipc/resume_point.h"

/** Returns 0, with a *json that the caller frees, or SF_CAUSE_SYSTEM if memory is short. */
int sf_state_write(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                   const sf_resume_point *point, char **json, sf_failure *failure);

/** Fill `point`, which has sf_resume_point_bytes(), from a state or a JSON list of states. A list
 * gives the furthest cursor of each lane. Returns 0, or a negative cause that leaves `point`
 * undefined: SF_CAUSE_SETTING if the state is damaged, or from other data or settings. */
int sf_state_read(const sf_stream_spec *stream, const sf_dataset_identity *identity,
                  const char *json, size_t bytes, sf_resume_point *point, sf_failure *failure);

/** Read only the order's version and its `lanes` setting, which is 0 if it was automatic. Of a list
 * it reads the first state. Returns 0 or SF_CAUSE_SETTING. */
int sf_state_order(const char *json, size_t bytes, uint32_t *version, uint32_t *lanes,
                   sf_failure *failure);

/** Read only the epoch. */
int sf_state_epoch(const char *json, size_t bytes, uint64_t *epoch, sf_failure *failure);

#endif
