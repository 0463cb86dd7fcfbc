#include "runtime/ipc/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

int sf_memfd_create(const char *name, uint64_t bytes, sf_failure *failure)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return sf_fail_errno(failure, errno, "create %s", name);

    /* Shrinking it would SIGBUS everyone who has it mapped. */
    if (fchmod(fd, 0600) < 0 || ftruncate(fd, (off_t)bytes) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        int rc = sf_fail_errno(failure, errno, "fix %s at %" PRIu64 " bytes%s", name, bytes,
                               errno == EFBIG ? "; lower memory or raise ulimit -f" : "");
        close(fd);
        return rc;
    }
    return fd;
}

int sf_mapping_open(sf_mapping *mapping, int fd, bool writable, sf_failure *failure)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return sf_fail_errno(failure, errno, "inspect shared memory");
    size_t bytes = (size_t)info.st_size;
    void *data = mmap(NULL, bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return sf_fail_errno(failure, errno,
                             "map %zu MiB of address space; lower memory or raise ulimit -v",
                             bytes >> 20);
    /* A core dump would touch every page of a sparse file. */
    madvise(data, bytes, MADV_DONTDUMP);
    *mapping = (sf_mapping){data, bytes};
    return 0;
}

void sf_mapping_close(sf_mapping *mapping)
{
    if (mapping->data)
        munmap(mapping->data, mapping->bytes);
    *mapping = (sf_mapping){0};
}
