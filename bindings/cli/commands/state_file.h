/* States in files, for --state and --save-state. Each function returns an exit status. */
#ifndef SF_BINDINGS_CLI_COMMANDS_STATE_FILE_H
#define SF_BINDINGS_CLI_COMMANDS_STATE_FILE_H

#include "bindings/c/shardfeed.h"

enum {
    WAIT_MS = 1000 /* the time-out of one call on a feed; callers repeat the call */
};

typedef struct {
    const char *path;
    char *json; /* from malloc */
    size_t bytes;
} state_file;

/** Fill in the rest from `path`, and tell the state's epoch. */
int state_file_read(state_file *file, uint64_t *epoch);
int state_file_load(const state_file *file, sf_feed *feed);

/** Replace the file in one step, so that a failure leaves the old state. */
int state_file_save(const char *path, sf_feed *feed);

#endif
