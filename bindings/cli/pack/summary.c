#include "bindings/cli/pack/summary.h"

#include "bindings/cli/messages.h"

#include <inttypes.h>

void pack_cases_add(pack_cases *cases, const char *name, size_t bytes)
{
    if (cases->count++ == 0)
        snprintf(cases->first, sizeof cases->first, "%.*s", (int)bytes, name);
}

void pack_summary_tell(const pack_summary *summary)
{
    const sf_strings *classes = &summary->classes;
    if (summary->left_out.count)
        complain(0, "warning: %" PRIu64 " files belong to no sample, such as '%s'",
                 summary->left_out.count, summary->left_out.first);
    if (summary->repeats.count)
        complain(0,
                 "warning: %" PRIu64 " samples have the key of the one before, such as '%s'; "
                 "shardfeed reads those, and webdataset does not",
                 summary->repeats.count, summary->repeats.first);
    if (classes->count)
        complain(0, "%zu classes, from '%s' to '%s'", classes->count, classes->items[0],
                 classes->items[classes->count - 1]);
}
