/* The limits and namespaces that this process runs under. */
#ifndef SF_RUNTIME_IPC_PROCESS_LIMITS_H
#define SF_RUNTIME_IPC_PROCESS_LIMITS_H

#include <stdint.h>

/** The machine's memory, or less if a container or a job's cgroup limits this process. */
uint64_t sf_process_memory_bytes(void);

/** The lowest memory limit of this process's cgroups and their parents, or UINT64_MAX.
 * /proc and /sys are looked for below `root`, which is "" outside tests. */
uint64_t sf_cgroup_memory_bytes(const char *root);

/** How many cores this process can keep busy: those that it may run on, or fewer by its cgroups. */
unsigned sf_process_cpus(void);
/** The lowest CPU quota of this process's cgroups and their parents in whole cores, or UINT64_MAX.
 */
uint64_t sf_cgroup_cpus(const char *root);
/** Let this process run on all cores of its cpuset, and not only on those of its parent, which a
 * launcher may have bound to one. */
void sf_process_unbind(void);

/** The soft value of a resource limit, or UINT64_MAX. */
uint64_t sf_process_limit(int resource);

/** The address space that `ulimit -v` still leaves this process, or UINT64_MAX. */
uint64_t sf_process_free_address_bytes(void);

/** The number of this process's namespace of a kind, such as "net", or 0 if it is unknown. */
uint64_t sf_process_namespace(const char *kind);

#endif
