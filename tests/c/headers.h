/* Tar headers made by hand, for the forms that libarchive does not write. */
#ifndef SF_TESTS_HEADERS_H
#define SF_TESTS_HEADERS_H

#include "tests/c/support.h"

enum {
    BLOCK = 512,
    SIZE_AT = 124,
    CHECKSUM_AT = 148,
    TYPE_AT = 156,
};

static inline void header_seal(uint8_t *block)
{
    memset(block + CHECKSUM_AT, ' ', 8);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += block[i];
    snprintf((char *)block + CHECKSUM_AT, 8, "%06o", sum & 0777777);
}

/** Write a v7 header, with a size of 8 GiB or more in base 256. Returns the next block. */
static inline uint8_t *header_put(uint8_t *block, const char *name, char type, uint64_t bytes)
{
    memset(block, 0, BLOCK);
    strcpy((char *)block, name);
    block[TYPE_AT] = (uint8_t)type;
    if (bytes < 8 * SF_GIB) {
        snprintf((char *)block + SIZE_AT, 12, "%011" PRIo64, bytes);
    } else {
        block[SIZE_AT] = 0x80;
        for (int i = 0; i < 8; i++)
            block[SIZE_AT + 11 - i] = (uint8_t)(bytes >> 8 * i);
    }
    header_seal(block);
    return block + BLOCK;
}

/** Write a header and one block of text. Returns the next block. */
static inline uint8_t *header_put_text(uint8_t *block, const char *name, char type,
                                       const char *text)
{
    block = header_put(block, name, type, strlen(text));
    memset(block, 0, BLOCK);
    strcpy((char *)block, text);
    return block + BLOCK;
}

#endif
