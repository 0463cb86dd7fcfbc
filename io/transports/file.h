/* The transport for local files. */
#ifndef SF_IO_TRANSPORTS_FILE_H
#define SF_IO_TRANSPORTS_FILE_H

#include "io/requests/attempt.h"

/** Returns false, with the verdict set, if the attempt is over already. */
bool sf_file_start(sf_attempt *attempt);

#endif
