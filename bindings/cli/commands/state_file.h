/* Reads and writes the files of --state and --save-state. Each function blocks, and returns 0, or
 * prints an error and returns the exit status. */
#ifndef SF_BINDINGS_CLI_COMMANDS_STATE_FILE_H
#define SF_BINDINGS_CLI_COMMANDS_STATE_FILE_H

#include "bindings/c/shardfeed.h"

enum {
    FEED_WAIT_MS = 1000 /* the time-out of one call on a feed; callers repeat the call */
};

typedef struct {
    const char *path;
    char *json; /* the caller frees it */
    size_t bytes;
} state_file;

/** Read the file at `file->path` into `json` and `bytes`, and set *epoch to the state's epoch. */
int state_file_read(state_file *file, uint64_t *epoch);

/** Move the feed to a state that state_file_read() has read. */
int state_file_load(const state_file *file, sf_feed *feed);

/** Save the feed's state. The file is replaced in one step, so a failure leaves the old state. */
int state_file_save(const char *path, sf_feed *feed);

#endif
