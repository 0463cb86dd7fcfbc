/* Text files as editors and other programs save them. */
#ifndef SF_IO_BASE_TEXT_H
#define SF_IO_BASE_TEXT_H

#include "io/base/base.h"

/** A terminated copy in UTF-8 without a byte order mark, of a text that may have one and may be in
 * UTF-16. *bytes becomes its length. Returns NULL if memory is short. */
char *sf_text_plain(const char *text, size_t *bytes);

/** The same for a file. Returns NULL with errno set; EFBIG if it has more than most_bytes. */
char *sf_text_read(const char *path, size_t max_bytes, size_t *bytes);

/** Cut off the line at *rest, which may end in LF, CRLF or CR, and move past it. Returns NULL at
 * the end. */
char *sf_text_next_line(char **rest);

/** Cut off the white space at both ends. */
char *sf_text_trim(char *text);

/** Whether a byte of a text belongs to a control character, which could command a terminal. */
bool sf_text_is_control(const char *text, size_t at);
/** Replace those by question marks. */
void sf_text_sanitize(char *text);

#endif
