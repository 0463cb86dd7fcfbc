/* Local files that shardfeed itself writes: states, indexes, spools and its cache. */
#ifndef SF_IO_BASE_FS_H
#define SF_IO_BASE_FS_H

#include "io/base/base.h"
#include "io/base/failure.h"

#include <stdio.h>

/** Read at most most_bytes. Returns NULL with errno set. The caller frees the result. */
uint8_t *sf_fs_read(const char *path, size_t max_bytes, size_t *bytes);

/** Writes a file's content. Returns false with errno set. */
typedef bool sf_fs_writer(FILE *stream, const void *content);

/** Replace a file in one step, so that nobody sees a part of it and a failure leaves the old one.
 * A link or a device, such as /dev/stdout, is written in place. */
int sf_fs_replace(const char *path, sf_fs_writer *write, const void *content, sf_failure *failure);

/** The same for a file that only this user may read. Whatever is there is replaced. */
int sf_fs_replace_own(const char *path, sf_fs_writer *write, const void *content,
                      sf_failure *failure);

/** As openat(), for the cache, whose folder others may be able to write. Refuses a link, and a file
 * of another user; a new file is for this user alone. */
int sf_fs_open_own(int folder_fd, const char *path, int flags);
/** sf_fs_read() of such a file. */
uint8_t *sf_fs_read_own(const char *path, size_t max_bytes, size_t *bytes);

/** Make a folder and its parents, for this user alone. Returns false with errno set. */
bool sf_fs_make_folder(const char *path);

/** A file that is gone once it is closed, in a folder that is made if need be. Returns -1 with
 * errno set. */
int sf_fs_open_nameless(const char *folder);

/* All of the bytes. They return false with errno set; EIO if the file is too short. */
bool sf_fs_read_at(int fd, void *data, uint64_t bytes, uint64_t offset);
bool sf_fs_write_at(int fd, const void *data, uint64_t bytes, uint64_t offset);

#endif
