/* The transport for pipe: commands. It always reads a command's output to the end. */
#ifndef SF_IO_TRANSPORTS_PIPE_H
#define SF_IO_TRANSPORTS_PIPE_H

#include "io/transports/transfer.h"

/** Returns false, with the outcome set, if the transfer is already over. */
bool sf_pipe_start(sf_transfer *transfer);

#endif
