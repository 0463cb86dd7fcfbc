/* The pump does all the work that a stream can do at the moment. An event, such as a finished load
 * or a released batch, only asks for a pump, with sf_stream_wake(). */
#ifndef SF_RUNTIME_SERVER_PUMP_H
#define SF_RUNTIME_SERVER_PUMP_H

#include "runtime/server/stream/stream.h"

/** Pass this to sf_stream_open(). It runs on the reactor's thread, and closes a failed stream that
 * has no holder. */
void sf_pump(sf_stream *stream);

#endif
