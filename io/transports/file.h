/* The transport for local files. It needs a buffer, and does not support a sink. */
#ifndef SF_IO_TRANSPORTS_FILE_H
#define SF_IO_TRANSPORTS_FILE_H

#include "io/transports/transfer.h"

/** Returns false, with the outcome set, if the transfer is already over. */
bool sf_file_start(sf_transfer *transfer);

#endif
