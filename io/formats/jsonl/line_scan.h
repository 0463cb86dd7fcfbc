/* Finds the rows of one window of a JSON Lines file. docs/order.md has the rules, and
 * io/formats/format.h describes these functions. */
#ifndef SF_IO_FORMATS_JSONL_LINE_SCAN_H
#define SF_IO_FORMATS_JSONL_LINE_SCAN_H

#include "io/formats/format.h"

/** Whether the scan has to parse each line. Otherwise it only looks for line feeds. */
bool sf_line_scan_parses(const sf_scan_plan *plan);

sf_scan *sf_line_scan_open(const sf_scan_plan *plan);
int sf_line_scan_run(sf_scan *base, const sf_view *view, sf_range *need, sf_failure *failure);
int sf_line_scan_end_at(sf_scan *base, uint64_t shard_bytes, sf_range *need, sf_failure *failure);
void sf_line_scan_close(sf_scan *base);

#endif
