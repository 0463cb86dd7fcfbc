/* The methods of Feed that give statistics and warnings, or record what the trainer is doing. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_REPORTS_H
#define SF_BINDINGS_PYTHON_EXT_FEED_REPORTS_H

#include "bindings/python/ext/feed_object.h"

sf_py_method sf_py_feed_share, sf_py_feed_shard, sf_py_feed_warning, sf_py_feed_stats,
    sf_py_feed_note_activity, sf_py_feed_note_batch;

#endif
