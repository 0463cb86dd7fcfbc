/* Text input. It is UTF-8, with or without a byte order mark, and with any line ends. */
#ifndef SF_IO_BASE_TEXT_H
#define SF_IO_BASE_TEXT_H

#include "io/base/failure.h"
#include "io/base/sanitize.h"

/** Copy `data` into a NUL-terminated string without the byte order mark. The caller frees *out.
 * Returns 0, SF_CAUSE_DATA if `data` is not UTF-8 or holds a NUL, or SF_CAUSE_SYSTEM. */
int sf_text_decode(const char *data, size_t bytes, char **out, sf_failure *failure);

/** Read and decode a file that need not exist, such as a configuration file. If it is missing or
 * unreadable, the result is 0 and *out is NULL. A file of more than max_bytes is SF_CAUSE_DATA. A
 * failure names the path. */
int sf_text_read_optional(const char *path, size_t max_bytes, char **out, sf_failure *failure);

/** Terminate the line at *rest in place, return it, and move *rest past it. Lines end in LF, CRLF
 * or CR. Returns NULL at the end of the text. */
char *sf_text_next_line(char **rest);

/** Cut off the white space at both ends, in place. Returns a pointer into `text`. */
char *sf_text_trim(char *text);

#endif
