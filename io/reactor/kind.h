/* The choice between io_uring and epoll. Clients link this without the reactor itself. */
#ifndef SF_IO_REACTOR_KIND_H
#define SF_IO_REACTOR_KIND_H

#include "io/base/failure.h"

typedef enum {
    SF_REACTOR_ANY,
    SF_REACTOR_URING,
    SF_REACTOR_EPOLL,
} sf_reactor_kind;

/** Read the kind that SHARDFEED_IO asks for. Returns 0, or SF_CAUSE_SETTING for an unknown name. */
int sf_reactor_kind_from_environment(sf_reactor_kind *kind, sf_failure *failure);
const char *sf_reactor_kind_name(sf_reactor_kind kind);

#endif
