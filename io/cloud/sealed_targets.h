/* The Hub's signed URLs in a form that can travel between machines, over a way that others may read
 * and write.
 *
 * A URL is encrypted and authenticated with a key that comes from the Hub's token, so only who
 * could get it from the Hub can read or forge it. Without a token the data is public, and that key
 * is too. Then a URL is taken only if it is at an origin to which the Hub itself has sent this
 * machine, and ends in the hash that the listing has for the file. A forged one can then only be
 * refused. */
#ifndef SF_IO_CLOUD_SEALED_TARGETS_H
#define SF_IO_CLOUD_SEALED_TARGETS_H

#include "io/locations/hub.h"
#include "io/requests/request.h"

static inline bool sf_shard_is_on_hub(const sf_shard *shard)
{
    const char *endpoint = shard->tenant->access->hub_endpoint;
    sf_hub_file file;
    return *endpoint && sf_hub_split(shard->location, endpoint, &file);
}

/** Seal the target of a shard on the Hub. The caller frees the result. Returns NULL on failure. */
uint8_t *sf_target_seal(const sf_shard *shard, size_t *bytes);

/** The URL in what another machine has sealed for the same shard, which the caller frees; or NULL
 * if it cannot be trusted. `known_origin` is the hash of an origin that the Hub has named, or 0. */
char *sf_target_unseal(const sf_shard *shard, const uint8_t *sealed, size_t bytes,
                       uint64_t known_origin);

#endif
