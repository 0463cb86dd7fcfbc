/* Chooses the whole documents that fill the rest of a sequence best. docs/tokens.md is the
 * specification. */
#ifndef SF_SAMPLER_TOKENS_FIT_H
#define SF_SAMPLER_TOKENS_FIT_H

#include <stddef.h>
#include <stdint.h>

#define SF_FIT_DOCUMENTS 32 /* that are looked at together */

/** The words of scratch space that sf_fit_choose() needs for a room of up to `length`. */
static inline size_t sf_fit_words(uint32_t length)
{
    return (SF_FIT_DOCUMENTS + 1) * ((size_t)length / 64 + 1);
}

/** Of SF_FIT_DOCUMENTS `lengths`, choose those with the greatest sum up to `room`; of several such
 * choices, the one with the earliest documents. Returns a bit for each. A length of 0 is never
 * chosen. */
uint32_t sf_fit_choose(const uint32_t *lengths, uint32_t room, uint64_t *scratch);

#endif
