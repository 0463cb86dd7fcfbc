/* Asks S3, GCS, Azure and the Hub which files some locations stand for, and how large they are. On
 * the Hub it also pins the revision to a commit. Other locations pass through as they are. */
#ifndef SF_IO_CLOUD_LISTER_H
#define SF_IO_CLOUD_LISTER_H

#include "io/locations/matches.h"
#include "io/requests/pool.h"

typedef struct sf_lister sf_lister;

/** The locations and their hints must outlive the lister. Foreign locations are asked for
 * through `anonymous`. `ended` is called once, from the reactor. Returns NULL if memory is short.
 */
sf_lister *sf_lister_start(sf_tenant *tenant, sf_tenant *anonymous, const char *const *locations,
                           const sf_hint *hints, uint32_t count, sf_waker ended);
/** Append a match for each location, once the lister has ended. Returns 0 or a negative cause. */
int sf_lister_result(const sf_lister *lister, sf_matches *matches, sf_failure *failure);
/** Cancel the lister if it is running, and free it. Does nothing if `lister` is NULL. */
void sf_lister_close(sf_lister *lister);

#endif
