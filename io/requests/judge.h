/* Decides what a reply means for a request: whether to take its body, retry, follow a redirect or
 * fail, and what it reveals about the file and its server. These functions are pure. They do no
 * I/O, read no clock, and change nothing but `failure`. */
#ifndef SF_IO_REQUESTS_JUDGE_H
#define SF_IO_REQUESTS_JUDGE_H

#include "io/requests/request.h"
#include "io/transports/transfer.h"

/** What is known about a file and its server. The members mean the same as in sf_shard. */
typedef struct {
    uint64_t bytes, version;
    sf_pin pin;
    bool pinned, is_fixed;
    sf_server_habits server;
    sf_version_habits versions;
    uint64_t replica_tags[SF_MAX_REPLICA_TAGS];
} sf_file_facts;

/** What a transfer asked for, and the state of its request. */
typedef struct {
    sf_request_kind kind;
    bool is_file, is_pipe, has_sink;
    bool resolves;            /* the transfer asked the Hub for a target */
    bool accepts_gzip;        /* so GCS has to send an object's bytes as they are stored */
    bool others_ignore_range; /* the servers of other files of the dataset do */
    uint32_t whole_replies;   /* that the request has had in a row, in place of its range */
    bool is_skipping;         /* the body has not reached `offset` yet */
    uint64_t offset, bytes;   /* the transfer's range; `bytes` may be SF_UNKNOWN */
    uint64_t sent_ms;
    uint64_t request_bytes; /* the size of the whole request, or SF_UNKNOWN */
    uint64_t position;      /* where in the request the transfer's next byte belongs */
    uint64_t received;      /* the request's final bytes, which a hedge may have taken further */
    sf_file_facts facts;
} sf_question;

typedef struct {
    sf_outcome outcome;
    bool is_undecided;               /* with SF_OUTCOME_MISMATCH: only a later reply can tell */
    bool is_unwanted_whole;          /* the whole file came, and the range is asked for again */
    uint64_t skip_bytes, body_bytes; /* with SF_OUTCOME_BODY: to discard, and then to store */
    uint64_t request_bytes;          /* the question's, cut to the size of the file */
    sf_file_facts facts;             /* the question's, with what the reply has added */
} sf_judgement;

/** Judge the head of a reply. Status 0 stands for a local file. `failure` is filled unless the
 * outcome is SF_OUTCOME_BODY or SF_OUTCOME_AGAIN. */
sf_judgement sf_judge_head(const sf_question *question, const sf_reply *reply, uint64_t now_ms,
                           sf_failure *failure);

/** Judge a body that ended cleanly before all that was asked for. If the file's size was unknown,
 * this reveals it. Otherwise the outcome is SF_OUTCOME_RETRY, and `failure` is filled. */
sf_judgement sf_judge_short_body(const sf_question *question, const sf_reply *reply,
                                 uint64_t now_ms, sf_failure *failure);

#endif
