/* What ls, cat and bench share: flags for epochs and states, and the loop over batches. */
#ifndef SF_BINDINGS_CLI_COMMANDS_BATCH_LOOP_H
#define SF_BINDINGS_CLI_COMMANDS_BATCH_LOOP_H

#include "bindings/c/shardfeed.h"
#include "bindings/cli/common/flags.h"

#define BATCH_LOOP_NO_FIELD "\xff" /* which no row has, since it is not UTF-8 */

/** `each` and `finish` return an exit status, and any but 0 ends the command. */
typedef struct {
    command_line line;   /* tables[0] has the command's own flags; the others must be NULL */
    uint32_t batch_size; /* the default */
    bool is_silent;      /* it writes nothing to stdout before `finish` */
    /** If set, this names the only field of a row that the command needs, or returns NULL for all.
     * It is not asked if --fields is given, or if damage is skipped, since that depends on the
     * fields. */
    const char *(*needed_field)(void *state);
    int (*each)(void *state, const sf_batch *batch, size_t sample);
    int (*finish)(void *state, sf_feed *feed); /* after the last batch; may be NULL */
    void *state;
} batch_loop;

/** Parse the command line, open a feed, and call `each` for every sample. The batch is valid only
 * during that call. Returns the exit status. */
int batch_loop_run(const batch_loop *job, int argc, char **argv);

#endif
