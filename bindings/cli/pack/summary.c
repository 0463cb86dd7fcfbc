#include "bindings/cli/pack/summary.h"

#include "bindings/cli/common/messages.h"

#include <inttypes.h>

void pack_tally_add(pack_tally *cases, const char *name, size_t bytes)
{
    if (cases->count++ == 0)
        snprintf(cases->first, sizeof cases->first, "%.*s", (int)bytes, name);
}

void pack_summary_print(const pack_summary *summary)
{
    const sf_strings *classes = &summary->classes;
    if (summary->left_out.count)
        report(0, "warning: %" PRIu64 " files belong to no sample, such as '%s'",
               summary->left_out.count, summary->left_out.first);
    if (summary->repeats.count)
        report(0,
               "warning: %" PRIu64 " samples have the key of the one before, such as '%s'; "
               "shardfeed reads those, and webdataset does not",
               summary->repeats.count, summary->repeats.first);
    if (classes->count)
        report(0, "%zu classes, from '%s' to '%s'", classes->count, classes->items[0],
               classes->items[classes->count - 1]);
}
