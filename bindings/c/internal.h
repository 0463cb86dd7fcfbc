/* What the files behind shardfeed.h share. */
#ifndef SF_BINDINGS_C_INTERNAL_H
#define SF_BINDINGS_C_INTERNAL_H

#include "bindings/c/shardfeed.h"
#include "runtime/client.h"

struct sf_feed {
    sf_client client;
};

struct sf_batch {
    sf_borrowed borrowed;
};

/** Returns rc. If it is negative, `failure` is copied to `err`. */
int sf_report(int rc, const sf_failure *failure, sf_error *err);

/** Copy a caller's settings, which may be those of an older or newer header. */
int sf_settings_read(const sf_settings *given, sf_settings *settings, sf_failure *failure);
/** Apply defaults and the environment, expand the patterns and check everything. */
int sf_settings_encode(const sf_settings *settings, sf_open *open, sf_failure *failure);

typedef struct {
    uint32_t rank, world_size;
    uint32_t local_ranks; /* on this machine; 0 if unknown */
} sf_ranks;

int sf_ranks_from_environment(sf_ranks *ranks, sf_failure *failure);

#endif
