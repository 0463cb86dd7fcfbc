/* The transport for pipe: commands. It takes requests for all of a source only. */
#ifndef SF_IO_TRANSPORTS_PIPE_H
#define SF_IO_TRANSPORTS_PIPE_H

#include "io/requests/attempt.h"

/** Returns false, with the verdict set, if the attempt is over already. */
bool sf_pipe_start(sf_attempt *attempt);

#endif
