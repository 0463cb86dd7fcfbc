/* The subcommands. Each takes the arguments from its own name on, and returns the exit status. */
#ifndef SF_BINDINGS_CLI_COMMANDS_H
#define SF_BINDINGS_CLI_COMMANDS_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"

enum {
    EXIT_USAGE = 2,
    WAIT_MS = 1000, /* for a feed, at a time */
};

int command_info(int argc, char **argv);
int command_ls(int argc, char **argv);
int command_cat(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_index(int argc, char **argv);
int command_pack(int argc, char **argv);
int command_stats(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_verify(int argc, char **argv);

/** Print a line on stderr under the program's name, and return `status`. */
SF_PRINTF(2) int complain(int status, const char *format, ...);
/** The same for an error of the library, with the status that suits it. */
int complain_of(const sf_error *err);
int complain_of_failure(const sf_failure *failure);
/** The same if a write to stdout has failed, and otherwise 0. */
int complain_of_output(void);

#endif
