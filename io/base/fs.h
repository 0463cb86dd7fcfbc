/* Local files that shardfeed itself writes: states, indexes, spools and its cache. */
#ifndef SF_IO_BASE_FS_H
#define SF_IO_BASE_FS_H

#include "io/base/base.h"
#include "io/base/failure.h"

#include <stdio.h>

/** Read at most max_bytes of a file. Returns NULL with errno set on failure. The caller frees the
 * result. */
uint8_t *sf_fs_read(const char *path, size_t max_bytes, size_t *bytes);

/** Writes a file's content. Returns false with errno set. */
typedef bool sf_fs_writer(FILE *stream, const void *content);

/** Replace a file in one step, so that nobody sees a part of it and a failure leaves the old one.
 * A link or a device, such as /dev/stdout, is written in place. Returns 0 or SF_CAUSE_SYSTEM. */
int sf_fs_replace(const char *path, sf_fs_writer *write, const void *content, sf_failure *failure);

/** Replace a file of the cache in one step, with one that only this user may read. A link is
 * replaced too. `folder` is made if it is missing. It does not wait for the disk, so the file needs
 * a checksum to survive a crash. */
int sf_fs_replace_own(const char *folder, const char *path, sf_fs_writer *write,
                      const void *content, sf_failure *failure);

/** As openat(), for the cache, whose folder others may be able to write. Refuses a link, and a file
 * of another user; a new file is for this user alone. */
int sf_fs_open_own(int folder_fd, const char *path, int flags);
/** Like sf_fs_read(), but opens the file with sf_fs_open_own(). */
uint8_t *sf_fs_read_own(const char *path, size_t max_bytes, size_t *bytes);

/** Make a folder and its parents, for this user alone. Returns false with errno set. */
bool sf_fs_make_folder(const char *path);

/** Open a temporary file that disappears when it is closed, making the folder if necessary. Returns
 * -1 with errno set. */
int sf_fs_open_nameless(const char *folder);

/* These transfer all of the bytes, or return false with errno set: EIO if the file is too short. */
bool sf_fs_read_at(int fd, void *data, uint64_t bytes, uint64_t offset);
bool sf_fs_write_at(int fd, const void *data, uint64_t bytes, uint64_t offset);

#endif
