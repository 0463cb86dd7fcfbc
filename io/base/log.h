/* The server's log, which SHARDFEED_LOG turns on. A process has at most one.
 *
 * A thread of its own appends whole lines, so several servers may share a file, and one that hangs
 * holds nobody up. A line that cannot be written, or finds 1 MiB waiting, is lost, and nothing else
 * fails. Callers pass only text that is fit for an error message, and so a location only through
 * sf_url_redact(). */
#ifndef SF_IO_BASE_LOG_H
#define SF_IO_BASE_LOG_H

#include "io/base/base.h"
#include "io/base/failure.h"

/** The value of SHARDFEED_LOG in this process, or NULL if it is unset or empty. */
const char *sf_log_setting(void);
/** A hash of that value, by which a server compares a client's with its own; 0 if there is none. */
uint64_t sf_log_setting_hash(void);

/** Append to the file at `path` from now on, and make it private to the user. Call it once, before
 * other threads start. Returns 0, or SF_CAUSE_SYSTEM if the file cannot be opened, or is anything
 * but a regular file of this user. */
int sf_log_open(const char *path, sf_failure *failure);

/** Write a line, with the time and the pid, if the log is open. Any thread may call it. */
SF_PRINTF(1) void sf_log(const char *format, ...);

/** Wait until all lines have been written. Call it before the process exits. */
void sf_log_flush(void);

/** The errno of the last line's write if that failed, and otherwise 0. */
int sf_log_write_errno(void);

/** Bounds the rate of one kind of line. All zero is the initial state. One thread uses it. */
typedef struct {
    uint64_t period_end_ms;
    uint32_t lines;   /* in this period */
    uint64_t omitted; /* since the last line that was admitted */
} sf_log_limit;

/** Whether a line of this kind should be written now: the log is open, and there have been fewer
 * than 20 in this minute. Before it returns true, it logs how many were left out. */
bool sf_log_admits(sf_log_limit *limit, uint64_t now_ms);

#endif
