/* Progress of long work, on stderr: a bar on a terminal, and in a log a line each ten minutes. */
#ifndef SF_BINDINGS_CLI_PROGRESS_H
#define SF_BINDINGS_CLI_PROGRESS_H

#include <stdint.h>

enum {
    PROGRESS_MS = 200 /* between drawings */
};

/** Call it as often as you like. The total is 0 if it is unknown. */
void progress_show(const char *activity, uint64_t done, uint64_t total, const char *unit);
/** Before anything else is written to the terminal. */
void progress_clear(void);

#endif
