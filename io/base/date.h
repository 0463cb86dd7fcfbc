/* Dates as the stores write them in JSON and XML. */
#ifndef SF_IO_BASE_DATE_H
#define SF_IO_BASE_DATE_H

#include "io/base/base.h"

/** Read a time such as "2030-01-02T03:04:05Z", which may have a fraction and an offset. */
bool sf_time_parse(const char *text, time_t *out);

#endif
