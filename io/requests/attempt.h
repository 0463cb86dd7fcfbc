/* An attempt is one try at the rest of a request. It builds a transfer from the request, has each
 * reply judged, and records the results in the request, its shard and its tenant. */
#ifndef SF_IO_REQUESTS_ATTEMPT_H
#define SF_IO_REQUESTS_ATTEMPT_H

#include "io/requests/request.h"
#include "io/transports/io_threads.h"

typedef struct sf_attempt {
    sf_link link; /* in its host's list */
    sf_request *request;
    sf_transfer transfer;
    uint64_t started_ms;
    uint32_t episode;   /* the host's throttle episode at the start */
    bool is_redirected; /* it goes to the shard's redirect target */
    uint64_t target_ms; /* when that target was received */
    bool own_origin;    /* it stays on the shard's own host, so it may carry credentials */
    bool resolves;      /* it asks the Hub for a target, and so sends no range */
    bool has_stalled;
    bool is_undecided; /* see sf_judgement */

    /* A follower sends its request on the leader's connection, and then inherits its slot. */
    bool invites; /* the transfer is near its end, and no request has been offered to it yet */
    struct sf_attempt *leader, *follower;

    /* The provider sets these. */
    char region[SF_REGION_BYTES]; /* the S3 region that the request is signed for */
    uint32_t keys_generation;     /* identifies the credentials in the transfer's headers */
    bool is_signed;               /* it carries a store's credentials */
    bool has_asked_for_keys;      /* those, or their absence, are io/cloud/credentials.h's */
    bool withholds_token;         /* it goes without the Hub's token, which was refused */
    bool uses_bucket_host;
    bool accepts_gzip;
} sf_attempt;

/** The URL, path or pipe to which a request goes next. The caller frees it. Returns NULL if memory
 * is short. */
char *sf_attempt_locate(const sf_request *request);

/** Make an attempt whose transfer will call `ended`. Returns NULL if memory is short. */
sf_attempt *sf_attempt_open(sf_request *request, sf_reactor *reactor,
                            void (*ended)(sf_transfer *transfer));
/** The transfer must not be running. */
void sf_attempt_close(sf_attempt *attempt);

/** Add the range, headers and credentials that an HTTP transfer needs. Returns 0, SF_PENDING while
 * credentials are being fetched, or a negative cause with the transfer's outcome set. */
int sf_attempt_prepare(sf_attempt *attempt);

/** Start a prepared transfer on an I/O thread. Returns false if it has to run on this one.
 * `threads` may be NULL. */
bool sf_attempt_start_on_thread(sf_attempt *attempt, sf_io_threads *threads,
                                sf_transport transport);

/** Settle the outcome and the failure's text, once the transfer is over. */
void sf_attempt_conclude(sf_attempt *attempt);

#endif
