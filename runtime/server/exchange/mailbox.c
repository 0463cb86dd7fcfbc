#include "runtime/server/exchange/mailbox.h"

#include <stdlib.h>
#include <sys/eventfd.h>

sf_mailbox *sf_mailbox_open(void)
{
    sf_mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox || (mailbox->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        free(mailbox);
        return NULL;
    }
    mailbox->holders = 1;
    pthread_mutex_init(&mailbox->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&mailbox->has_news, &attributes);
    pthread_condattr_destroy(&attributes);
    return mailbox;
}

void sf_mailbox_release(sf_mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    bool is_last = --mailbox->holders == 0;
    pthread_mutex_unlock(&mailbox->lock);
    if (!is_last)
        return;
    for (size_t i = 0; i < mailbox->relay_count; i++)
        close(mailbox->relay_fds[i]);
    close(mailbox->doorbell_fd);
    sf_part_buffer_free(&mailbox->incoming);
    sf_part_buffer_free(&mailbox->outgoing);
    free(mailbox->folder);
    pthread_cond_destroy(&mailbox->has_news);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}
