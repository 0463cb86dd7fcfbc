/* What ls, cat and bench share: flags for epochs and states, and the loop over batches. */
#ifndef SF_BINDINGS_CLI_COMMANDS_BATCH_LOOP_H
#define SF_BINDINGS_CLI_COMMANDS_BATCH_LOOP_H

#include "bindings/c/shardfeed.h"
#include "bindings/cli/flags.h"

/** The callbacks return an exit status; any but 0 ends the command. */
typedef struct {
    command_line line; /* with the command's own flags */
    uint32_t batch_size;
    bool is_silent; /* until it finishes */
    int (*each)(void *state, const sf_batch *batch, size_t sample);
    int (*finish)(void *state, sf_feed *feed); /* may be NULL */
    void *state;
} reading;

int reading_run(const reading *job, int argc, char **argv);

#endif
