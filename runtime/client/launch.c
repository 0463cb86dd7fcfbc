#include "runtime/client/launch.h"

#include "io/locations/location.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* This uses posix_spawn, since a fork would copy the page tables of a large trainer. Returns 0 or
 * errno. */
static int spawn(const char *program, const sf_endpoint *endpoint, int stderr_fd, pid_t *pid)
{
    char *arguments[] = {"shardfeed", "serve", "--detach", "--socket", (char *)endpoint->path,
                         NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, stderr_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    char *path = sf_path_expand_home(program);
    int number = path ? posix_spawnp(pid, path, &files, &attributes, arguments, environ) : ENOMEM;
    free(path);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return number;
}

/* Read until the server closes its stderr. Returns false at the deadline. */
static bool read_stderr(int fd, uint64_t deadline_ms, char *text, size_t capacity)
{
    for (size_t used = 0; used + 1 < capacity;) {
        uint64_t now_ms = sf_now_ms();
        if (now_ms >= deadline_ms)
            return false;
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(deadline_ms - now_ms)) <= 0)
            continue;
        ssize_t bytes = read(fd, text + used, capacity - 1 - used);
        if (bytes <= 0)
            break;
        used += (size_t)bytes;
    }
    return true;
}

int sf_launch_server(const char *program, const sf_endpoint *endpoint, uint32_t timeout_ms,
                     sf_failure *failure)
{
    int stderr_pipe[2];
    if (pipe2(stderr_pipe, O_CLOEXEC) < 0)
        return sf_fail_errno(failure, errno, "create a pipe");
    pid_t pid;
    int number = spawn(program, endpoint, stderr_pipe[1], &pid);
    close(stderr_pipe[1]);
    char text[800] = {0};
    bool in_time =
        number != 0 || read_stderr(stderr_pipe[0], sf_now_ms() + timeout_ms, text, sizeof text);
    close(stderr_pipe[0]);
    if (number != 0)
        return sf_fail_errno(failure, number, "start the server %s", program);

    if (!in_time)
        kill(pid, SIGKILL);
    /* If the trainer ignores SIGCHLD there is no status, and the next connection has to tell. */
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    if (status == 0 && in_time)
        return 0;
    char *line_end = strrchr(text, '\n');
    if (line_end)
        *line_end = 0;
    sf_failure_set(failure, SF_CAUSE_SYSTEM, "the server %s did not start: %s", program,
                   !in_time ? "it took too long"
                   : *text  ? text
                            : "it ended without a word");
    return in_time && !*text ? SF_LAUNCH_KILLED : SF_CAUSE_SYSTEM;
}
