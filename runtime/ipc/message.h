/* Sending and receiving the messages of protocol.h. */
#ifndef SF_RUNTIME_IPC_MESSAGE_H
#define SF_RUNTIME_IPC_MESSAGE_H

#include "runtime/ipc/protocol.h"

/** Send a message, waiting for room as long as the socket's time-out says. Returns 0 or -errno. */
int sf_message_send(int fd, sf_message_type type, const void *body, size_t bytes);
/** Send an answer with fd_count <= SF_RING_FDS descriptors, without waiting. The caller keeps its
 * descriptors. Returns false, with errno set, if the answer was not sent whole. */
bool sf_answer_send(int fd, const sf_answer *answer, const int *fds, size_t fd_count);
/** Wait for an answer. The caller closes `fds`, in which those that did not come are -1. Returns 0
 * or -errno. */
int sf_answer_receive(int fd, sf_answer *answer, int fds[SF_RING_FDS]);

#endif
