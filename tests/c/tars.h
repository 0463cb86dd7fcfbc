/* Tars in memory, written by libarchive. */
#ifndef SF_TESTS_TARS_H
#define SF_TESTS_TARS_H

#include "tests/c/support.h"

typedef enum {
    TAR_USTAR,
    TAR_PAX,
    TAR_GNU,
    TAR_FORMATS,
} tar_format;

/** All zero is empty. It must not move between tar_begin() and tar_end(). */
typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
    struct archive *writer;
} tar_buffer;

/** Start an archive after those that the buffer already holds. */
void tar_begin(tar_buffer *tar, tar_format format);
void tar_add_file(tar_buffer *tar, const char *name, const void *data, size_t bytes);
void tar_add_directory(tar_buffer *tar, const char *name);
void tar_add_link(tar_buffer *tar, const char *name, const char *target, bool hard);
/** Close the archive with exactly two zero blocks. */
void tar_end(tar_buffer *tar);
void tar_free(tar_buffer *tar);

#endif
