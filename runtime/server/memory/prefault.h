/* Touches fresh pages on spare cores. The first touch of a page costs several times as much as
 * receiving into it, and would otherwise fall to the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_PREFAULT_H
#define SF_RUNTIME_SERVER_MEMORY_PREFAULT_H

#include <stddef.h>
#include <stdint.h>

typedef struct sf_prefault sf_prefault;

/** Start threads on a mapped range, whose contents stay as they are. The range must stay mapped
 * until sf_prefault_stop(). Returns NULL if memory is short. */
sf_prefault *sf_prefault_start(uint8_t *data, size_t bytes);
/** Join the threads and free `prefault`, which may be NULL. */
void sf_prefault_stop(sf_prefault *prefault);

#endif
