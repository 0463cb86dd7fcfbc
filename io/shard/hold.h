/* A shard's decompressors and spools are kept while anything holds the shard, so that its next read
 * can use them. Call these functions on the reactor's thread. */
#ifndef SF_IO_SHARD_HOLD_H
#define SF_IO_SHARD_HOLD_H

#include "io/shard/decompressor.h"
#include "io/shard/spool.h"

static inline void sf_shard_hold(sf_shard *shard)
{
    shard->holders++;
}

static inline void sf_shard_release(sf_shard *shard)
{
    if (--shard->holders > 0)
        return;
    sf_decompressors_close_idle(shard);
    sf_spools_tidy(shard);
}

#endif
