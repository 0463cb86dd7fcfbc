#include "io/reactor/kind.h"

#include <stdlib.h>
#include <string.h>

int sf_reactor_kind_from_environment(sf_reactor_kind *kind, sf_failure *failure)
{
    const char *name = getenv("SHARDFEED_IO");
    if (!name || !*name)
        *kind = SF_REACTOR_ANY;
    else if (strcmp(name, sf_reactor_kind_name(SF_REACTOR_URING)) == 0)
        *kind = SF_REACTOR_URING;
    else if (strcmp(name, sf_reactor_kind_name(SF_REACTOR_EPOLL)) == 0)
        *kind = SF_REACTOR_EPOLL;
    else
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "SHARDFEED_IO must be io_uring or epoll, not '%s'", name);
    return 0;
}

const char *sf_reactor_kind_name(sf_reactor_kind kind)
{
    return kind == SF_REACTOR_EPOLL ? "epoll" : "io_uring";
}
