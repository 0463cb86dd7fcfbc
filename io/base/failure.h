/* Errors as values. Functions that can fail return 0 or a negative sf_cause, and fill an
 * sf_failure only on failure. */
#ifndef SF_IO_BASE_FAILURE_H
#define SF_IO_BASE_FAILURE_H

#include <stdint.h>

typedef enum {
    SF_CAUSE_SETTING = -2, /* the caller asked for something impossible */
    SF_CAUSE_SOURCE = -3,  /* a shard cannot be read */
    SF_CAUSE_DATA = -4,    /* a shard's bytes are not a valid dataset */
    SF_CAUSE_SYSTEM = -5,  /* a system call failed, or memory is short */
} sf_cause;

/** The result of a function whose answer is not ready yet. A callback says when to call it again.
 */
enum {
    SF_PENDING = 1
};

typedef enum {
    SF_CLASS_NONE,
    SF_CLASS_DAMAGE, /* a shard is damaged, which on_error="skip" can tolerate */
    SF_CLASS_OUTAGE, /* a host failed for all of retry_timeout, and may be back by now */
} sf_error_class;

typedef struct {
    int32_t cause;
    uint32_t error_class;
    char text[1016];
} sf_failure;

#define SF_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

SF_PRINTF(3) void sf_failure_set(sf_failure *failure, sf_cause cause, const char *format, ...);
/** Set SF_CAUSE_SYSTEM, with strerror(number) after the text. */
SF_PRINTF(3) void sf_failure_set_errno(sf_failure *failure, int number, const char *format, ...);
/** Put context, such as a file's name, and a colon in front of the text. */
SF_PRINTF(2) void sf_failure_prefix(sf_failure *failure, const char *format, ...);
/** Put a remedy after the text. */
void sf_failure_advise(sf_failure *failure, const char *remedy);

#define SF_CHANGE_REMEDY "put the earlier version back, or start over on the new one"

/** Returns 0, or SF_CAUSE_SETTING with a failure that names the setting. */
int sf_check_range(const char *name, uint64_t value, uint64_t low, uint64_t high,
                   sf_failure *failure);

/* These set the failure and yield its cause. They are macros so that compilers and analysers see
 * that the result is negative. */
#define sf_fail(failure, cause, ...) (sf_failure_set(failure, cause, __VA_ARGS__), (int)(cause))
#define sf_fail_errno(failure, number, ...) \
    (sf_failure_set_errno(failure, number, __VA_ARGS__), (int)SF_CAUSE_SYSTEM)
#define sf_fail_damage(failure, ...)                      \
    (sf_failure_set(failure, SF_CAUSE_DATA, __VA_ARGS__), \
     (failure)->error_class = SF_CLASS_DAMAGE, (int)SF_CAUSE_DATA)
#define sf_fail_memory(failure) sf_fail(failure, SF_CAUSE_SYSTEM, "out of memory")

#endif
