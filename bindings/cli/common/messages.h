/* Messages on stderr, and the exit statuses that go with them. Like all of the command's own code,
 * these functions run on the main thread only. */
#ifndef SF_BINDINGS_CLI_COMMON_MESSAGES_H
#define SF_BINDINGS_CLI_COMMON_MESSAGES_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"

enum {
    EXIT_USAGE = 2 /* a wrong flag or setting; any other failure is EXIT_FAILURE */
};

/** Print one line after "shardfeed: ", with control characters made harmless. Returns `status`, so
 * that a command can print and return in one statement. Notes and warnings pass 0. */
SF_PRINTF(2) int report(int status, const char *format, ...);

/** Print an error of the public interface, or of the internal one. Both return EXIT_USAGE if a
 * setting was wrong, and otherwise EXIT_FAILURE. */
int report_error(const sf_error *err);
int report_failure(const sf_failure *failure);

/** Returns 0 if every write to stdout has succeeded. Otherwise prints why not, and returns
 * EXIT_FAILURE. */
int check_stdout(void);

#endif
