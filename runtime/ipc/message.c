#include "runtime/ipc/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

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
