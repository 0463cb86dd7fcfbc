/* Command lines, parsed and explained from one table. */
#ifndef SF_BINDINGS_CLI_FLAGS_H
#define SF_BINDINGS_CLI_FLAGS_H

#include "io/base/vector.h"

/** Each names the type that a flag's `value` points to. */
typedef enum {
    FLAG_SWITCH,  /* bool */
    FLAG_TEXT,    /* const char * */
    FLAG_PATH,    /* const char *, with ~ expanded */
    FLAG_TEXTS,   /* sf_strings: the flag may repeat */
    FLAG_U32,     /* uint32_t */
    FLAG_U64,     /* uint64_t */
    FLAG_SIZE,    /* uint64_t, with "auto" as 0 if it is `positive` */
    FLAG_SECONDS, /* uint32_t, in milliseconds */
    FLAG_CHOICE,  /* an enum, counting the words in `argument` */
} flag_type;

/** A table ends with a flag that has no name. */
typedef struct {
    const char *name;
    flag_type type;
    void *value;
    const char *argument; /* for the help; with FLAG_CHOICE "a|b|c" */
    const char *help;
    bool positive;
} flag;

typedef struct {
    const char *usage, *about, *example;
    const flag *tables[3]; /* any may be NULL */
} command_line;

enum {
    FLAGS_PARSED = -1
};

/** Returns FLAGS_PARSED, or the status to exit with after help or a complaint.
 * `operands` may be NULL if there must be none. */
int flags_parse(const command_line *line, int argc, char **argv, sf_strings *operands);

/** The search for the name that a typo stands for. Zero it and set the first two. */
typedef struct {
    const char *typed;
    size_t bytes;
    const char *name; /* NULL while none is near */
    size_t distance;
} nearest;

void nearest_consider(nearest *search, const char *name);

#endif
