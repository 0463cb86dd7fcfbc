/* Threads that leave all signals to the program's own. */
#ifndef SF_IO_BASE_THREAD_H
#define SF_IO_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/** As pthread_create(), but the new thread has all signals blocked. Returns 0 or an errno value. */
static inline int sf_thread_start_without_signals(pthread_t *thread, void *(*run)(void *),
                                                  void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
