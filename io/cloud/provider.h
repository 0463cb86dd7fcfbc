/* What the Hub, S3 and GCS ask of a request, beyond plain HTTP. For the pool. */
#ifndef SF_IO_CLOUD_PROVIDER_H
#define SF_IO_CLOUD_PROVIDER_H

#include "io/requests/attempt.h"

/** Where a request goes next: a URL, a path or a pipe, from malloc. NULL if memory is short. */
char *sf_provider_locate(const sf_request *request);

/** Whether going to `location` asks the Hub for a signed target. Those requests are rationed. */
bool sf_provider_resolves(const sf_request *request, const char *location);
/** Whether `location` is of the Hub's API, which has a quota of its own. */
bool sf_provider_is_api(const sf_request *request, const char *location);

/** Fill in what goes with an HTTP attempt's location. Returns 0; SF_PENDING while credentials are
 * on their way; or a negative cause, with the verdict set. */
int sf_provider_prepare(sf_attempt *attempt);

/** After a redirect or a refusal: whether it has taught something that makes another try worth it.
 */
bool sf_provider_learn(sf_attempt *attempt);

/** Add the likely cause of an HTTP status, and the remedy, to the attempt's failure. */
void sf_provider_explain(sf_attempt *attempt);

/** Free what the tenant has learnt, and its credentials. */
void sf_provider_forget(sf_tenant *tenant);

#endif
