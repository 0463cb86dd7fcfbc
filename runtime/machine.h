#ifndef SF_RUNTIME_MACHINE_H
#define SF_RUNTIME_MACHINE_H

#include <stdint.h>

/** The machine's memory, or less if a container or a job's cgroup limits this process. */
uint64_t sf_machine_memory_bytes(void);

#endif
