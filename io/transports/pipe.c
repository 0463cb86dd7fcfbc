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
    COMPLAINT_BYTES = 2048,
    MAX_REAP_MS = 100,
};

typedef struct {
    sf_attempt *attempt;
    pid_t pid; /* which leads a process group; 0 once it is reaped */
    int output_fd, complaint_fd;
    sf_op output_op, complaint_op;
    sf_timer reap_timer;
    uint64_t reap_ms;
    size_t complaint_bytes;
    char complaint[COMPLAINT_BYTES + 1]; /* the end of its stderr */
} command;

static void pipe_abort(sf_attempt *attempt)
{
    command *child = attempt->transfer;
    sf_reactor_cancel(attempt->reactor, &child->output_op);
    sf_reactor_cancel(attempt->reactor, &child->complaint_op);
    sf_timer_stop(&child->reap_timer);
    sf_fd_close(&child->output_fd);
    sf_fd_close(&child->complaint_fd);
    if (child->pid > 0) {
        kill(-child->pid, SIGKILL);
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    free(child);
}

static void end_attempt(command *child)
{
    sf_attempt *attempt = child->attempt;
    pipe_abort(attempt);
    attempt->ended(attempt);
}

/* Returns what read() does. */
static ssize_t read_complaint(command *child)
{
    enum {
        KEPT = COMPLAINT_BYTES / 2
    };
    if (child->complaint_bytes == COMPLAINT_BYTES) {
        memmove(child->complaint, child->complaint + COMPLAINT_BYTES - KEPT, KEPT);
        child->complaint_bytes = KEPT;
    }
    ssize_t bytes = read(child->complaint_fd, child->complaint + child->complaint_bytes,
                         COMPLAINT_BYTES - child->complaint_bytes);
    child->complaint_bytes += bytes > 0 ? (size_t)bytes : 0;
    child->complaint[child->complaint_bytes] = 0;
    return bytes;
}

static void on_complaint(sf_op *op, int result)
{
    (void)result;
    command *child = SF_CONTAINER(op, command, complaint_op);
    ssize_t bytes = read_complaint(child);
    if (bytes > 0 || (bytes < 0 && errno == EAGAIN))
        sf_reactor_poll(child->attempt->reactor, op, child->complaint_fd, POLLIN);
}

static void judge_exit(command *child, int status)
{
    sf_attempt *attempt = child->attempt;
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    /* As in WebDataset: a stage that was cut off by the next has done no wrong. */
    if (code == 0 || code == 128 + SIGPIPE) {
        sf_attempt_reached_end(attempt);
        return;
    }
    for (int i = 0; i < 64 && read_complaint(child) > 0; i++) {
    }
    const sf_access *access = attempt->request->shard->tenant->access;
    char line[300];
    sf_stderr_redact(child->complaint, attempt->location, access->environment,
                     access->environment_count, line, sizeof line);
    sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "the command %s %d%s%s",
                    WIFEXITED(status) ? "exited with status" : "was killed by signal",
                    WIFEXITED(status) ? code : WTERMSIG(status), *line ? ": " : "", line);
}

/* A command that has closed its stdout ends soon. One that does not is found stalled. */
static void reap(sf_timer *timer)
{
    command *child = SF_CONTAINER(timer, command, reap_timer);
    int status;
    pid_t ended = waitpid(child->pid, &status, WNOHANG);
    if (ended == 0) {
        child->reap_ms = sf_min(2 * child->reap_ms + 1, MAX_REAP_MS);
        sf_timer_start(child->attempt->reactor, timer, sf_now_ms() + child->reap_ms);
        return;
    }
    child->pid = 0;
    if (ended < 0)
        sf_attempt_fail(child->attempt, SF_OUTCOME_FATAL, "wait for the command: %s",
                        strerror(errno));
    else
        judge_exit(child, status);
    end_attempt(child);
}

static void on_output(sf_op *op, int result)
{
    (void)result;
    command *child = SF_CONTAINER(op, command, output_op);
    sf_attempt *attempt = child->attempt;
    uint8_t data[256 * SF_KIB];
    ssize_t bytes = read(child->output_fd, data, sizeof data);
    if (bytes > 0)
        sf_attempt_take(attempt, data, (size_t)bytes);
    else if (bytes < 0 && errno != EAGAIN)
        sf_attempt_fail(attempt, SF_OUTCOME_FATAL, "read from the command: %s", strerror(errno));
    if (attempt->verdict != SF_OUTCOME_BODY)
        end_attempt(child);
    else if (bytes == 0)
        reap(&child->reap_timer);
    else
        sf_reactor_poll(attempt->reactor, op, child->output_fd, POLLIN);
}

/* In a session of its own, so that all its processes can be ended, and none can ask a terminal for
 * a password. Returns 0 or errno. */
static int spawn(command *child, const sf_access *access, int output_fd, int complaint_fd)
{
    char *arguments[] = {"sh", "-c", child->attempt->location + strlen("pipe:"), NULL};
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
    posix_spawn_file_actions_adddup2(&files, complaint_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addchdir_np(&files, access->folder);
    posix_spawnattr_init(&attributes);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status */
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
    int complaint[2] = {-1, -1};
    bool made = pipe2(output, O_CLOEXEC) == 0 && pipe2(complaint, O_CLOEXEC) == 0 &&
                fcntl(output[0], F_SETFL, O_NONBLOCK) == 0 &&
                fcntl(complaint[0], F_SETFL, O_NONBLOCK) == 0;
    int number =
        made ? spawn(child, child->attempt->request->shard->tenant->access, output[1], complaint[1])
             : errno;
    child->output_fd = output[0];
    child->complaint_fd = complaint[0];
    if (number == 0)
        fcntl(output[0], F_SETPIPE_SZ, (int)(256 * SF_KIB));
    else
        child->pid = 0;
    sf_fd_close(&output[1]);
    sf_fd_close(&complaint[1]);
    return number;
}

bool sf_pipe_start(sf_attempt *attempt)
{
    command *child = malloc(sizeof *child);
    if (!child) {
        sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "out of memory");
        return false;
    }
    *child = (command){.attempt = attempt,
                       .output_op.done = on_output,
                       .complaint_op.done = on_complaint,
                       .reap_timer.fire = reap};
    attempt->transfer = child;
    attempt->abort = pipe_abort;
    attempt->skip_bytes = attempt->offset;
    attempt->body_bytes = SF_UNKNOWN;
    int number = start(child);
    if (number != 0) {
        pipe_abort(attempt);
        sf_attempt_fail(attempt, number == EAGAIN ? SF_OUTCOME_RETRY : SF_OUTCOME_FATAL,
                        "cannot run the command: %s", strerror(number));
        return false;
    }
    sf_reactor_poll(attempt->reactor, &child->output_op, child->output_fd, POLLIN);
    sf_reactor_poll(attempt->reactor, &child->complaint_op, child->complaint_fd, POLLIN);
    return true;
}
