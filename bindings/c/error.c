#include "bindings/c/error.h"

#include <stdio.h>

_Static_assert(SF_ESETTING == (int)SF_CAUSE_SETTING && SF_ESOURCE == (int)SF_CAUSE_SOURCE &&
                   SF_EDATA == (int)SF_CAUSE_DATA && SF_ESYSTEM == (int)SF_CAUSE_SYSTEM,
               "causes are returned as codes");

int sf_report(int rc, const sf_failure *failure, sf_error *err)
{
    if (rc < 0 && err) {
        err->code = rc;
        snprintf(err->message, sizeof err->message, "%s", failure->text);
    }
    return rc;
}
