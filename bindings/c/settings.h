/* Turns a caller's settings into the request that opens a feed. */
#ifndef SF_BINDINGS_C_SETTINGS_H
#define SF_BINDINGS_C_SETTINGS_H

#include "bindings/c/shardfeed.h"
#include "runtime/client/draft.h"

/** What zero stands for in sf_settings. */
enum {
    SF_DEFAULT_ORDER = 2,
    SF_DEFAULT_LANES = 256, /* which order 2 fits to the data */
    SF_DEFAULT_MAX_REQUESTS = 32,
    SF_DEFAULT_STALL_TIMEOUT_MS = 30000,
    SF_DEFAULT_RETRY_TIMEOUT_MS = 600000,
};

/** Copy `given`, which may come from an older or newer shardfeed.h, into `settings`. Returns 0 or
 * SF_CAUSE_SETTING. */
int sf_settings_read(const sf_settings *given, sf_settings *settings, sf_failure *failure);

/** Whether the settings themselves show that a dataset's shards are tars, by `format` or by the
 * name in its first URL. Only then can a field's name be checked before anything is read. */
bool sf_settings_name_tars(const sf_settings *settings);

/** Set the version and the lanes of `order`, where 0 stands for the default of either. */
void sf_settings_choose_order(sf_order_settings *order, uint32_t version, uint32_t lanes);

/** The settings of packed tokens, which only Python has. See sf_order_settings. */
typedef struct {
    uint32_t length;
    uint64_t key;
} sf_token_settings;

/** Apply the defaults and the environment, find the shards, and check everything. With a NULL
 * `resolver` there is no I/O, and each glob, folder and list counts as one shard. Returns 0 with a
 * request that the caller frees, or a negative cause. */
int sf_settings_encode(const sf_settings *settings, sf_token_settings tokens, sf_resolver *resolver,
                       sf_open_request *open, sf_failure *failure);

#endif
