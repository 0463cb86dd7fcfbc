#include "runtime/server/dataset/piece_counts.h"

/* NOLINTBEGIN(readability-non-const-parameter): the signature is that of look_up. */
static int leave_to_scan(void *context, const sf_window_query *query, sf_scan_result *table,
                         uint64_t *origin, sf_failure *failure)
{
    (void)context, (void)query, (void)table, (void)origin, (void)failure;
    return SF_NEEDS_SCAN;
}
/* NOLINTEND(readability-non-const-parameter) */

sf_piece_counts sf_piece_counts_from_scans(void)
{
    return (sf_piece_counts){.look_up = leave_to_scan};
}

static int look_up_in_index(void *index_reader, const sf_window_query *query, sf_scan_result *table,
                            uint64_t *origin, sf_failure *failure)
{
    return sf_index_reader_window(index_reader, query->order, query->piece, query->plan, table,
                                  origin, failure);
}

sf_piece_counts sf_piece_counts_from_index(sf_index_reader *index_reader)
{
    return (sf_piece_counts){.knows_counts = true,
                             .knows_spans = true,
                             .look_up = look_up_in_index,
                             .context = index_reader};
}
