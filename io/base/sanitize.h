/* Keeps control characters in names and replies from reaching a terminal, which would obey them. */
#ifndef SF_IO_BASE_SANITIZE_H
#define SF_IO_BASE_SANITIZE_H

#include "io/base/base.h"

/** Whether the byte at text[at] is part of a control character. */
static inline bool sf_text_is_control(const char *text, size_t at)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[at] == 0xc2) /* U+0080 to U+009F */
        return bytes[at + 1] >> 5 == 4;
    if (bytes[at] >> 5 == 4) /* their second byte, or one of them in an 8-bit encoding */
        return at == 0 || bytes[at - 1] < 0x80 || bytes[at - 1] == 0xc2;
    return bytes[at] < ' ' || bytes[at] == 0x7f;
}

/** Replace every byte of a control character by a question mark. */
static inline void sf_text_sanitize(char *text)
{
    for (size_t at = 0; text[at]; at++) {
        if (sf_text_is_control(text, at))
            text[at] = '?';
    }
}

#endif
