/* The carrier for a folder that all machines share.
 *
 * Each writer appends its bundles to files of its own, its segments, which are named
 * KEY-WRITER-NUMBER.sfx. It keeps the last three. A writer that leaves adds an empty segment with
 * the highest number, and the last writer of a key to leave deletes that key's files. What a killed
 * job leaves is deleted by any writer of the same user, once it has not changed for ten minutes.
 *
 * This needs no more than NFS promises. No file has two writers. A reader opens only names that it
 * has just listed, so no failed look-up is cached, and it opens the folder and each file anew for
 * every receive, which makes the client check its cached attributes. Ages and owners are compared
 * with those of the writer's own segment, since the file server has its own clock and may map
 * users.
 */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_FOLDER_H
#define SF_RUNTIME_SERVER_EXCHANGE_FOLDER_H

#include "runtime/server/exchange/carrier.h"

/** Start to write in the folder `path`, which is copied. A folder that `is_temporary` is made
 * without its parents, and removed with its last file; any other is made with them, and stays.
 * Returns NULL with errno set if the folder cannot be listed and written. */
sf_carrier *sf_folder_open(const char *path, bool is_temporary, uint64_t key, uint32_t machines,
                           uint64_t now_ms);

#endif
