/* Parses a command line, and prints its help, from the same tables of flags. */
#ifndef SF_BINDINGS_CLI_COMMON_FLAGS_H
#define SF_BINDINGS_CLI_COMMON_FLAGS_H

#include "io/base/vector.h"

/** The comments give the type that a flag's `value` points to. */
typedef enum {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char * */
    FLAG_PATH,     /* const char *, with ~ expanded */
    FLAG_TEXTS,    /* sf_strings: the flag may repeat */
    FLAG_U32,      /* uint32_t */
    FLAG_AUTO_U32, /* uint32_t; "auto" gives 0 */
    FLAG_U64,      /* uint64_t */
    FLAG_SIZE,     /* uint64_t; if the flag is `positive`, "auto" is accepted and gives 0 */
    FLAG_SECONDS,  /* uint32_t, in milliseconds */
    FLAG_CHOICE,   /* an enum: the index of the word in `argument` */
} flag_type;

/** One row of a table. A table ends with a row whose name is NULL. */
typedef struct {
    const char *name;
    flag_type type;
    void *value;
    const char *argument; /* the value's name in the help; for FLAG_CHOICE, "a|b|c" */
    const char *help;
    bool positive; /* zero is refused */
} flag;

typedef struct {
    const char *usage, *about, *example;
    const flag *tables[3]; /* any may be NULL */
} command_line;

enum {
    FLAGS_PARSED = -1
};

/** Store each flag's value, and append the other words to `operands`, which the caller frees. Pass
 * NULL for a command that takes none. Text values stay valid until the process exits.
 * Returns FLAGS_PARSED if the command should run. Otherwise the help or an error has been printed,
 * and the result is the exit status. */
int flags_parse(const command_line *line, int argc, char **argv, sf_strings *operands);

/** Finds the name that a typo most likely stands for. Set `typed` and `bytes`, leave the rest zero,
 * and pass each candidate to suggestion_consider(). All strings are borrowed. */
typedef struct {
    const char *typed;
    size_t bytes;
    const char *name; /* the nearest candidate so far, or NULL if none is near enough */
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *search, const char *name);

#endif
