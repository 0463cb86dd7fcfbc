/* Touches fresh pages on spare cores. The first touch of a page costs several times as much as
 * receiving into it, and would otherwise fall to the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_PREFAULT_H
#define SF_RUNTIME_SERVER_MEMORY_PREFAULT_H

#include <stddef.h>
#include <stdint.h>

typedef struct sf_prefault sf_prefault;

/** Start on a mapped range, whose contents stay as they are. Returns NULL if it cannot. */
sf_prefault *sf_prefault_start(uint8_t *data, size_t bytes);
/** On return no more pages are touched. Takes NULL. */
void sf_prefault_stop(sf_prefault *prefault);

#endif
