/* Finds the samples of one window of a tar, by the rules in docs/order.md. These are the scan_
 * functions of io/formats/format.h, which describes them. */
#ifndef SF_IO_FORMATS_TAR_SCAN_H
#define SF_IO_FORMATS_TAR_SCAN_H

#include "io/formats/format.h"

sf_scan *sf_tar_scan_open(const sf_scan_plan *plan);
int sf_tar_scan_run(sf_scan *base, const sf_view *view, sf_range *need, sf_failure *failure);
int sf_tar_scan_end_at(sf_scan *base, uint64_t shard_bytes, sf_range *need, sf_failure *failure);
void sf_tar_scan_close(sf_scan *base);

#endif
