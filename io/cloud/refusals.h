/* Puts an HTTP error into words: what the service said, and what the user can do about it. */
#ifndef SF_IO_CLOUD_REFUSALS_H
#define SF_IO_CLOUD_REFUSALS_H

#include "io/cloud/service.h"
#include "io/requests/attempt.h"

/** Write the failure of an attempt whose reply is an error. `key_problem` says why no credentials
 * could be had, and may be empty. No secret of the request gets into the text. */
void sf_refusal_explain(sf_attempt *attempt, sf_service service, const char *key_problem);

#endif
