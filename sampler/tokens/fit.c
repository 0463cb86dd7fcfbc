#include "sampler/tokens/fit.h"

#include <stdbool.h>
#include <string.h>

static bool has(const uint64_t *sums, uint32_t sum)
{
    return sums[sum / 64] >> sum % 64 & 1;
}

/* Set `sums` to `without`, and to each of those plus `length`. */
static void add_document(uint64_t *sums, const uint64_t *without, size_t words, uint32_t length)
{
    size_t shift = length / 64;
    unsigned bits = length % 64;
    memcpy(sums, without, words * sizeof *sums);
    for (size_t i = shift; i < words; i++) {
        sums[i] |= without[i - shift] << bits;
        if (bits > 0 && i > shift)
            sums[i] |= without[i - shift - 1] >> (64 - bits);
    }
}

/* Row i of the scratch space has a bit for each sum that the documents from i on can make. */
uint32_t sf_fit_choose(const uint32_t *lengths, uint32_t room, uint64_t *scratch)
{
    size_t words = room / 64 + 1;
    uint64_t *none = memset(scratch + SF_FIT_DOCUMENTS * words, 0, words * sizeof *scratch);
    *none = 1;
    for (size_t i = SF_FIT_DOCUMENTS; i-- > 0;)
        add_document(scratch + i * words, scratch + (i + 1) * words, words, lengths[i]);
    while (!has(scratch, room))
        room--;
    uint32_t chosen = 0;
    for (size_t i = 0; i < SF_FIT_DOCUMENTS; i++) {
        if (lengths[i] > 0 && lengths[i] <= room &&
            has(scratch + (i + 1) * words, room - lengths[i])) {
            chosen |= UINT32_C(1) << i;
            room -= lengths[i];
        }
    }
    return chosen;
}
