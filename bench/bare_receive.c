/* The limit that `shardfeed bench` is measured against: fetch shards from a loopback server in
 * 4 MiB ranges with io_uring, and do nothing with the bytes. Each connection receives its
 * ranges into BUFFERS buffers of shared memory, in turn.
 *
 * usage: bare_receive PORT CONNECTIONS BUFFERS < lines of "PATH BYTES"
 * prints: BYTES SECONDS */
#include <arpa/inet.h>
#include <inttypes.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    RANGE_BYTES = 4 << 20,
    HEAD_BYTES = 4096,
    BUFFER_BYTES = HEAD_BYTES + RANGE_BYTES,
    MAX_CONNECTIONS = 256
};

typedef struct {
    int fd;
    char *buffers, *buffer;
    size_t ranges;
    size_t received, body_bytes, head_bytes; /* head_bytes is 0 until the head is complete */
} connection;

static struct io_uring ring;
static size_t buffer_count;
static struct sockaddr_in server = {.sin_family = AF_INET};

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "bare_receive: cannot %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void reconnect(connection *c)
{
    if (c->fd > 0)
        close(c->fd);
    c->fd = socket(AF_INET, SOCK_STREAM, 0);
    require(c->fd >= 0 && connect(c->fd, (struct sockaddr *)&server, sizeof server) == 0,
            "connect");
}

static void receive(connection *c)
{
    size_t end = c->head_bytes ? c->head_bytes + c->body_bytes : HEAD_BYTES;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_recv(sqe, c->fd, c->buffer + c->received, end - c->received, 0);
    io_uring_sqe_set_data(sqe, c);
}

/* Returns false when no range is left. */
static bool request_next(connection *c)
{
    static char path[1024];
    static uint64_t offset;
    static uint64_t size;
    if (offset == size) {
        char *space = fgets(path, sizeof path, stdin) ? strchr(path, ' ') : NULL;
        if (!space)
            return false;
        *space = 0;
        size = strtoull(space + 1, NULL, 10);
        offset = 0;
    }
    c->body_bytes = size - offset < RANGE_BYTES ? size - offset : RANGE_BYTES;
    c->received = c->head_bytes = 0;
    c->buffer = c->buffers + c->ranges++ % buffer_count * BUFFER_BYTES;
    require(dprintf(c->fd,
                    "GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\nRange: bytes=%" PRIu64 "-%" PRIu64
                    "\r\n\r\n",
                    path, offset, offset + c->body_bytes - 1) > 0,
            "send a request");
    offset += c->body_bytes;
    receive(c);
    return true;
}

/* Returns whether the reply is complete. */
static bool take(connection *c, int result)
{
    require(result > 0, "receive");
    c->received += (size_t)result;
    const char *end = c->head_bytes ? NULL : memmem(c->buffer, c->received, "\r\n\r\n", 4);
    if (end) {
        require(strncmp(c->buffer, "HTTP/1.1 206", strlen("HTTP/1.1 206")) == 0, "get a range");
        c->head_bytes = (size_t)(end + 4 - c->buffer);
    }
    if (!c->head_bytes || c->received < c->head_bytes + c->body_bytes) {
        receive(c);
        return false;
    }
    if (memmem(c->buffer, c->head_bytes, "Connection: close", strlen("Connection: close")))
        reconnect(c);
    return true;
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    static connection connections[MAX_CONNECTIONS];
    require(argc == 4, "run without PORT, CONNECTIONS and BUFFERS");
    double began_s = now_s();
    server.sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10));
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    size_t count = strtoul(argv[2], NULL, 10);
    require(count > 0 && count <= MAX_CONNECTIONS, "open so many connections");
    buffer_count = strtoul(argv[3], NULL, 10);
    require(buffer_count > 0, "receive without a buffer");
    require(io_uring_queue_init(MAX_CONNECTIONS, &ring, 0) == 0, "set up io_uring");

    size_t active = 0;
    for (connection *c = connections; c < connections + count; c++) {
        c->buffers = mmap(NULL, buffer_count * BUFFER_BYTES, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        require(c->buffers != MAP_FAILED, "map a buffer");
        reconnect(c);
        active += request_next(c);
    }
    uint64_t total_bytes = 0;
    while (active > 0) {
        io_uring_submit_and_wait(&ring, 1);
        for (struct io_uring_cqe *cqe; io_uring_peek_cqe(&ring, &cqe) == 0;) {
            connection *c = io_uring_cqe_get_data(cqe);
            if (take(c, cqe->res)) {
                total_bytes += c->body_bytes;
                active -= !request_next(c);
            }
            io_uring_cqe_seen(&ring, cqe);
        }
    }
    printf("%" PRIu64 " %.6f\n", total_bytes, now_s() - began_s);
    return 0;
}
