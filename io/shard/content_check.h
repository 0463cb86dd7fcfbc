/* Compares a shard with what an index has recorded of its content, before any of it is read. So
 * every shard that a machine uses is checked, and the start does not wait for all of them. */
#ifndef SF_IO_SHARD_CONTENT_CHECK_H
#define SF_IO_SHARD_CONTENT_CHECK_H

#include "io/shard/fingerprinter.h"

/** Fail if what was found shows that source->unchecked_content is of other bytes. */
int sf_content_judge(const sf_shard *shard, const sf_fingerprinter_result *found,
                     sf_failure *failure);

/** Hold a request for a source with unchecked_content back, and check that. Then the request goes
 * on to `next`, or fails. */
void sf_content_check_before(sf_request *request, void (*next)(sf_request *request));

/** Free the source's check, if it has one. It must have no requests left. */
void sf_content_check_clear(sf_shard *shard);

#endif
