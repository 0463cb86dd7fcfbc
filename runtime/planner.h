/* Walks the order for a feed, and queues its batches as far as lanes and memory allow. */
#ifndef SF_RUNTIME_PLANNER_H
#define SF_RUNTIME_PLANNER_H

#include "runtime/feed.h"

void sf_planner_run(sf_server_feed *feed);

#endif
