/* Predicts the traffic and the memory of a job, for `shardfeed plan`, with the rules that the
 * server itself follows. It reads nothing more than a ready stream already has. */
#ifndef SF_RUNTIME_SERVER_REPORT_FORECAST_H
#define SF_RUNTIME_SERVER_REPORT_FORECAST_H

#include "runtime/server/stream/stream.h"

/** What one machine fetches in one epoch. */
typedef struct {
    uint32_t lanes; /* how many it holds in memory */
    double bytes, requests;
} sf_machine_traffic;

typedef struct {
    uint64_t samples, steps; /* of an epoch */
    bool estimated;          /* those two are not exact */
    double epoch_bytes;      /* of the epoch's samples, as they are stored */
    double all_bytes;        /* that all machines together fetch */
    sf_machine_traffic busiest;
    double resolves;        /* at the Hub, by all machines, for as long as its signed URLs last */
    uint64_t memory_bytes;  /* recommended for the busiest machine */
    uint64_t batches_bytes; /* the batches' part of that */
} sf_forecast;

/** Forecast a job of `machines` with `ranks` ranks on each, whose product is the world size that
 * the stream was opened with. `has_exchange` says whether they share windows' tables. The stream
 * must be ready, and have one source and no pipes. Returns false if memory is short. */
bool sf_forecast_make(const sf_stream *stream, uint32_t machines, uint32_t ranks, bool has_exchange,
                      sf_forecast *forecast);

#endif
