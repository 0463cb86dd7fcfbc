#include "io/transports/pipe.h"

#include "io/transports/stderr_redaction.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    STDERR_TAIL_BYTES = 2048,
    MAX_REAP_MS = 100,
};

typedef struct {
    sf_transfer *transfer;
    pid_t pid; /* the leader of a process group, or 0 once it is reaped */
    int output_fd, stderr_fd;
    sf_op output_op, stderr_op;
    sf_timer reap_timer;
    uint64_t reap_ms;
    size_t stderr_bytes;
    char stderr_tail[STDERR_TAIL_BYTES + 1];
} command;

static void pipe_abort(sf_transfer *transfer)
{
    command *child = transfer->state;
    sf_reactor_cancel(transfer->reactor, &child->output_op);
    sf_reactor_cancel(transfer->reactor, &child->stderr_op);
    sf_timer_stop(&child->reap_timer);
    sf_fd_close(&child->output_fd);
    sf_fd_close(&child->stderr_fd);
    if (child->pid > 0) {
        kill(-child->pid, SIGKILL);
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    free(child);
}

static void end_transfer(command *child)
{
    sf_transfer *transfer = child->transfer;
    pipe_abort(transfer);
    transfer->ended(transfer);
}

/* Returns what read() does. */
static ssize_t read_stderr(command *child)
{
    enum {
        KEPT = STDERR_TAIL_BYTES / 2
    };
    if (child->stderr_bytes == STDERR_TAIL_BYTES) {
        memmove(child->stderr_tail, child->stderr_tail + STDERR_TAIL_BYTES - KEPT, KEPT);
        child->stderr_bytes = KEPT;
    }
    ssize_t bytes = read(child->stderr_fd, child->stderr_tail + child->stderr_bytes,
                         STDERR_TAIL_BYTES - child->stderr_bytes);
    child->stderr_bytes += bytes > 0 ? (size_t)bytes : 0;
    child->stderr_tail[child->stderr_bytes] = 0;
    return bytes;
}

static void on_stderr(sf_op *op, int result)
{
    (void)result;
    command *child = SF_CONTAINER(op, command, stderr_op);
    ssize_t bytes = read_stderr(child);
    if (bytes > 0 || (bytes < 0 && errno == EAGAIN))
        sf_reactor_poll(child->transfer->reactor, op, child->stderr_fd, POLLIN);
}

static void judge_exit(command *child, int status)
{
    sf_transfer *transfer = child->transfer;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    /* As in WebDataset, SIGPIPE is no error: a later stage of the pipeline stopped reading. */
    if (code == 0 || code == 128 + SIGPIPE) {
        transfer->has_short_body = true;
        return;
    }
    for (int i = 0; i < 64 && read_stderr(child) > 0; i++) {
    }
    const sf_access *access = transfer->access;
    char line[300];
    sf_stderr_redact(child->stderr_tail, transfer->location, access->environment,
                     access->environment_count, line, sizeof line);
    sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "the command %s %d%s%s",
                     WIFEXITED(status) ? "exited with status" : "was killed by signal",
                     WIFEXITED(status) ? code : WTERMSIG(status), *line ? ": " : "", line);
}

/* A command usually exits soon after closing its stdout. If it does not, stall_timeout ends it. */
static void reap(sf_timer *timer)
{
    command *child = SF_CONTAINER(timer, command, reap_timer);
    int status;
    pid_t ended = waitpid(child->pid, &status, WNOHANG);
    if (ended == 0) {
        child->reap_ms = sf_min(2 * child->reap_ms + 1, MAX_REAP_MS);
        sf_timer_start(child->transfer->reactor, timer, sf_now_ms() + child->reap_ms);
        return;
    }
    child->pid = 0;
    if (ended < 0)
        sf_transfer_fail(child->transfer, SF_OUTCOME_FATAL, "wait for the command: %s",
                         strerror(errno));
    else
        judge_exit(child, status);
    end_transfer(child);
}

static void on_output(sf_op *op, int result)
{
    (void)result;
    command *child = SF_CONTAINER(op, command, output_op);
    sf_transfer *transfer = child->transfer;
    uint8_t data[256 * SF_KIB];
    ssize_t bytes = read(child->output_fd, data, sizeof data);
    if (bytes > 0)
        sf_transfer_take(transfer, data, (size_t)bytes);
    else if (bytes < 0 && errno != EAGAIN)
        sf_transfer_fail(transfer, SF_OUTCOME_FATAL, "read from the command: %s", strerror(errno));
    if (transfer->outcome != SF_OUTCOME_BODY)
        end_transfer(child);
    else if (bytes == 0)
        reap(&child->reap_timer);
    else if (!transfer->is_paused)
        sf_reactor_poll(transfer->reactor, op, child->output_fd, POLLIN);
}

static void pipe_resume(sf_transfer *transfer)
{
    command *child = transfer->state;
    sf_reactor_poll(transfer->reactor, &child->output_op, child->output_fd, POLLIN);
}

/* The command gets its own session, so that all its processes can be killed, and none of them can
 * ask a terminal for a password. Returns 0 or errno. */
static int spawn(command *child, const sf_access *access, int output_fd, int stderr_fd)
{
    char *arguments[] = {"sh", "-c", child->transfer->location + strlen("pipe:"), NULL};
    char **environment = calloc((size_t)access->environment_count + 1, sizeof *environment);
    if (!environment)
        return ENOMEM;
    for (uint32_t i = 0; i < access->environment_count; i++)
        environment[i] = (char *)access->environment[i];
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, stderr_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addchdir_np(&files, access->folder);
    posix_spawnattr_init(&attributes);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    /* If SIGCHLD was inherited as ignored, waitpid() would give no exit status. */
    signal(SIGCHLD, SIG_DFL);
    int number = posix_spawn(&child->pid, "/bin/sh", &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    free((void *)environment);
    return number;
}

/* Returns 0 or errno. */
static int start(command *child)
{
    int output[2] = {-1, -1};
    int errors[2] = {-1, -1};
    bool made = pipe2(output, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0 &&
                fcntl(output[0], F_SETFL, O_NONBLOCK) == 0 &&
                fcntl(errors[0], F_SETFL, O_NONBLOCK) == 0;
    int number = made ? spawn(child, child->transfer->access, output[1], errors[1]) : errno;
    child->output_fd = output[0];
    child->stderr_fd = errors[0];
    if (number == 0)
        fcntl(output[0], F_SETPIPE_SZ, (int)(256 * SF_KIB));
    else
        child->pid = 0;
    sf_fd_close(&output[1]);
    sf_fd_close(&errors[1]);
    return number;
}

bool sf_pipe_start(sf_transfer *transfer)
{
    command *child = malloc(sizeof *child);
    if (!child) {
        sf_transfer_fail(transfer, SF_OUTCOME_RETRY, "out of memory");
        return false;
    }
    *child = (command){.transfer = transfer,
                       .output_op.done = on_output,
                       .stderr_op.done = on_stderr,
                       .reap_timer.fire = reap};
    transfer->state = child;
    transfer->abort = pipe_abort;
    transfer->resume = pipe_resume;
    transfer->skip_bytes = transfer->offset;
    transfer->body_bytes = SF_UNKNOWN;
    int number = start(child);
    if (number != 0) {
        pipe_abort(transfer);
        sf_transfer_fail(transfer, number == EAGAIN ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL,
                         "cannot run the command: %s", strerror(number));
        return false;
    }
    sf_reactor_poll(transfer->reactor, &child->output_op, child->output_fd, POLLIN);
    sf_reactor_poll(transfer->reactor, &child->stderr_op, child->stderr_fd, POLLIN);
    return true;
}
