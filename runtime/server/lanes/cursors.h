/* Turns the lanes' progress into the cursors of a resume point, and back. runtime/ipc/ring.h says
 * what a cursor means in each order. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_CURSORS_H
#define SF_RUNTIME_SERVER_LANES_CURSORS_H

#include "runtime/server/lanes/lanes.h"

/** Move newly opened lanes to their cursors. Cursors that fit no lane are ignored. */
void sf_lanes_apply_cursors(sf_lanes *lanes, const sf_lane_cursor *cursors, size_t count);

/** Write the cursors that have moved since the last call, and return their number. */
uint32_t sf_lanes_take_cursors(sf_lanes *lanes, sf_lane_cursor *cursors);

#endif
