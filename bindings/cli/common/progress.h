/* Shows the progress of long work on stderr: as a bar on a terminal, and otherwise as a line every
 * ten minutes. For the main thread only. */
#ifndef SF_BINDINGS_CLI_COMMON_PROGRESS_H
#define SF_BINDINGS_CLI_COMMON_PROGRESS_H

#include <stdint.h>

enum {
    PROGRESS_MS = 200 /* the shortest time between two drawings of the bar */
};

/** Draws only when it is due, so it may be called often. Pass 0 for an unknown total. */
void progress_show(const char *activity, uint64_t done, uint64_t total, const char *unit);
/** Erase the bar. Call this before writing anything else to the terminal. */
void progress_clear(void);

#endif
