/* Compares a shard with what an index has recorded of its content, before the shard's first read.
 * That way a machine checks every shard that it uses, and the start does not wait for all of them.
 * Call these functions on the reactor's thread. */
#ifndef SF_IO_SHARD_CONTENT_CHECK_H
#define SF_IO_SHARD_CONTENT_CHECK_H

#include "io/shard/fingerprinter.h"

/** Returns 0 if `found` agrees with shard->content.unchecked, and otherwise a negative cause. */
int sf_content_judge(const sf_shard *shard, const sf_fingerprinter_result *found,
                     sf_failure *failure);

/** Hold back a request until its shard's content.unchecked has been compared with the shard. The
 * request then goes on to `next`, or fails. */
void sf_content_check_before(sf_request *request, sf_reader *next);

/** Free the shard's check, if it has one. The check must have no requests left. */
void sf_content_check_clear(sf_shard *shard);

#endif
