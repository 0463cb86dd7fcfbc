/* Makes the project's own allocations fail, in a test that is linked with scarcity_dep. */
#ifndef SF_TESTS_SCARCITY_H
#define SF_TESTS_SCARCITY_H

#include <stdbool.h>
#include <stdint.h>

/** Let `valid` allocations succeed, and then `failing` fail. */
void scarcity_begin(uint64_t valid, uint64_t failing);
/** Returns whether any has failed. */
bool scarcity_end(void);
bool scarcity_has_struck(void);

#endif
