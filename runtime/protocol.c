#include "runtime/protocol.h"

#include "io/pattern.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>

enum {
    MAX_BATCH_SIZE = 1 << 20,
    MAX_WORLD_SIZE = 1 << 20,
    MAX_REQUESTS = 1024,
    MAX_HEADERS = 256,
    FIXED_STRINGS = 6,
};
#define MIN_MEMORY_BYTES SF_MIB
#define MAX_SIZE_BYTES (1024 * SF_GIB)

/* The start of an OPEN message. Strings follow: proxies, certificates, the requirement, the headers
 * and the locations. */
typedef struct {
    sf_feed_spec feed;
    sf_order_settings order;
    uint64_t memory_bytes;
    uint32_t stall_timeout_ms, retry_timeout_ms;
    uint32_t header_count, shards;
} open_head;

_Static_assert(sizeof(open_head) == 96, "no padding, since streams are compared byte by byte");

static int check_head(const open_head *head, sf_failure *failure)
{
    const sf_split *split = &head->feed.split;
    const sf_order_settings *order = &head->order;
    if (head->shards == 0)
        return sf_fail(failure, SF_CAUSE_SETTING, "the dataset is empty: urls names no shard");
    if (sf_check_range("batch_size", split->batch_size, 1, MAX_BATCH_SIZE, failure) ||
        sf_check_range("world_size", split->world_size, 1, MAX_WORLD_SIZE, failure) ||
        sf_check_range("rank", split->rank, 0, split->world_size - 1, failure) ||
        sf_check_range("tail", split->tail, 0, SF_SLICE_EXACT, failure) ||
        sf_check_range("shuffle", order->mode, 0, SF_ORDER_STORAGE, failure) ||
        sf_check_range("lanes", order->lanes, 1, SF_MAX_LANES, failure) ||
        sf_check_range("epoch_size", order->epoch_size, 0, SF_MAX_POSITION, failure) ||
        sf_check_range("max_requests", head->feed.max_requests, 1, MAX_REQUESTS, failure) ||
        sf_check_range("held_batches", head->feed.held_batches, 1, SF_RING_MIN_SLOTS, failure) ||
        sf_check_range("stall_timeout in ms", head->stall_timeout_ms, 1, UINT32_MAX, failure) ||
        sf_check_range("the number of headers", head->header_count, 0, MAX_HEADERS, failure) ||
        sf_check_range("the number of shards", head->shards, 1, SF_MAX_SHARDS, failure))
        return SF_CAUSE_SETTING;
    if (order->lanes & (order->lanes - 1))
        return sf_fail(failure, SF_CAUSE_SETTING, "lanes must be a power of two, not %" PRIu32,
                       order->lanes);
    if (order->piece_bytes &&
        sf_check_range("piece_size in bytes", order->piece_bytes, 512, MAX_SIZE_BYTES, failure))
        return SF_CAUSE_SETTING;
    if (head->memory_bytes)
        return sf_check_range("memory in bytes", head->memory_bytes, MIN_MEMORY_BYTES,
                              MAX_SIZE_BYTES, failure);
    return 0;
}

static int fail_malformed(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SYSTEM, "malformed message from a client");
}

static int check_strings(const sf_stream_spec *stream, sf_failure *failure)
{
    for (uint32_t i = 0; i < stream->access.header_count; i++) {
        if (sf_access_check_header(stream->access.headers[i], failure) < 0)
            return SF_CAUSE_SETTING;
    }
    for (uint32_t i = 0; i < stream->shards; i++) {
        sf_url url;
        if (!sf_url_is_file(stream->locations[i]) && !sf_url_split(stream->locations[i], &url))
            return fail_malformed(failure);
    }
    return 0;
}

static int decode(sf_open *open, sf_failure *failure)
{
    open_head head;
    if (open->bytes < sizeof head)
        return fail_malformed(failure);
    memcpy(&head, open->message, sizeof head);
    if (check_head(&head, failure) < 0)
        return SF_CAUSE_SETTING;

    size_t count = (size_t)FIXED_STRINGS + head.header_count + head.shards;
    const char **strings = open->strings = calloc(count, sizeof *strings);
    if (!strings)
        return sf_fail_memory(failure);
    const char *at = (const char *)open->message + sizeof head;
    const char *end = (const char *)open->message + open->bytes;
    for (size_t i = 0; i < count; i++) {
        strings[i] = at;
        at = memchr(at, 0, (size_t)(end - at));
        if (!at++)
            return fail_malformed(failure);
    }
    open->feed = head.feed;
    open->stream = (sf_stream_spec){
        .order = head.order,
        .memory_bytes = head.memory_bytes,
        .access = {strings[0], strings[1], strings[2], strings[3], strings[4],
                   strings + FIXED_STRINGS, head.header_count, head.stall_timeout_ms,
                   head.retry_timeout_ms},
        .requirement = strings[5],
        .locations = strings + FIXED_STRINGS + head.header_count,
        .shards = head.shards,
    };
    return check_strings(&open->stream, failure);
}

int sf_open_decode(sf_open *open, uint8_t *message, size_t bytes, sf_failure *failure)
{
    *open = (sf_open){.bytes = bytes};
    open->message = message;
    int rc = decode(open, failure);
    if (rc < 0)
        sf_open_free(open);
    return rc;
}

/* Returns the end. With no message, only measures. */
static size_t put_strings(uint8_t *message, size_t at, const char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t bytes = strlen(strings[i]) + 1;
        if (message)
            memcpy(message + at, strings[i], bytes);
        at += bytes;
    }
    return at;
}

static size_t put_all_strings(uint8_t *message, const sf_stream_spec *stream)
{
    const sf_access *access = &stream->access;
    const char *fixed[FIXED_STRINGS] = {access->http_proxy, access->https_proxy,
                                        access->no_proxy,   access->ca_file,
                                        access->ca_folder,  stream->requirement};
    size_t at = put_strings(message, sizeof(open_head), fixed, FIXED_STRINGS);
    at = put_strings(message, at, access->headers, access->header_count);
    return put_strings(message, at, stream->locations, stream->shards);
}

int sf_open_encode(sf_open *open, const sf_feed_spec *feed, const sf_stream_spec *stream,
                   sf_failure *failure)
{
    open_head head = {
        .feed = *feed,
        .order = stream->order,
        .memory_bytes = stream->memory_bytes,
        .stall_timeout_ms = stream->access.stall_timeout_ms,
        .retry_timeout_ms = stream->access.retry_timeout_ms,
        .header_count = stream->access.header_count,
        .shards = stream->shards,
    };
    size_t bytes = put_all_strings(NULL, stream);
    if (sf_check_range("the bytes of urls and headers", bytes, 0, SF_MAX_MESSAGE_BYTES, failure))
        return SF_CAUSE_SETTING;
    uint8_t *message = malloc(bytes);
    if (!message)
        return sf_fail_memory(failure);
    memcpy(message, &head, sizeof head);
    put_all_strings(message, stream);
    return sf_open_decode(open, message, bytes, failure);
}

void sf_open_free(sf_open *open)
{
    free(open->strings);
    free(open->message);
    *open = (sf_open){0};
}

bool sf_open_same_stream(const sf_open *a, const sf_open *b)
{
    size_t from = sizeof(sf_feed_spec);
    return a->bytes == b->bytes &&
           memcmp(a->message + from, b->message + from, a->bytes - from) == 0;
}

static int send_all(int fd, const void *data, size_t bytes)
{
    for (size_t sent = 0; sent < bytes;) {
        ssize_t count = send(fd, (const char *)data + sent, bytes - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return -errno;
        sent += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int sf_message_send(int fd, sf_message_type type, const void *body, size_t bytes)
{
    sf_frame frame = {SF_PROTOCOL_VERSION, (uint16_t)type, (uint32_t)bytes};
    int rc = send_all(fd, &frame, sizeof frame);
    return rc < 0 ? rc : send_all(fd, body, bytes);
}

typedef union {
    char bytes[CMSG_SPACE(SF_RING_FDS * sizeof(int))];
    size_t alignment;
} fd_space;

bool sf_answer_send(int fd, const sf_answer *answer, const int *fds, size_t fd_count)
{
    fd_space space = {{0}};
    struct iovec body = {(void *)answer, sizeof *answer};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd_count > 0) {
        message.msg_control = space.bytes;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        struct cmsghdr *rights = message.msg_control;
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        memcpy(CMSG_DATA(rights), fds, fd_count * sizeof *fds);
    }
    return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof *answer;
}

int sf_answer_receive(int fd, sf_answer *answer, int fds[SF_RING_FDS])
{
    fd_space space;
    struct iovec body = {answer, sizeof *answer};
    struct msghdr message = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = space.bytes,
        .msg_controllen = sizeof space.bytes,
    };
    for (size_t i = 0; i < SF_RING_FDS; i++)
        fds[i] = -1;
    ssize_t bytes;
    do
        bytes = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    while (bytes < 0 && errno == EINTR);
    if (bytes < 0)
        return -errno;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    if (bytes == sizeof *answer && !(message.msg_flags & MSG_CTRUNC)) {
        answer->failure.text[sizeof answer->failure.text - 1] = 0;
        return 0;
    }
    for (size_t i = 0; i < SF_RING_FDS; i++)
        sf_fd_close(&fds[i]);
    return message.msg_flags & MSG_CTRUNC ? -EMFILE : -ECONNRESET;
}
