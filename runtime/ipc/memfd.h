/* Shared memory in a memfd, sealed so that nobody can resize it. The size of /dev/shm does not
 * limit it. */
#ifndef SF_RUNTIME_IPC_MEMFD_H
#define SF_RUNTIME_IPC_MEMFD_H

#include "io/base/base.h"
#include "io/base/failure.h"

/** Returns a descriptor that the caller closes, or a negative cause. */
int sf_memfd_create(const char *name, uint64_t bytes, sf_failure *failure);

typedef struct {
    uint8_t *data; /* NULL if nothing is mapped */
    size_t bytes;
} sf_mapping;

/** Map all of a memfd. The caller keeps `fd`. Returns 0 or a negative cause. */
int sf_mapping_open(sf_mapping *mapping, int fd, bool writable, sf_failure *failure);
void sf_mapping_close(sf_mapping *mapping);

#endif
