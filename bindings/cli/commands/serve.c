#include "bindings/cli/commands/serve.h"

#include "bindings/cli/common/flags.h"
#include "bindings/cli/common/messages.h"
#include "runtime/ipc/process_limits.h"
#include "runtime/server/report/log_setup.h"
#include "runtime/server/server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* If the server kept a trainer's pipes or sockets open, their readers would never see them close.
 */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

static int ready_fd = -1;

static void announce(void)
{
    if (ready_fd < 0) {
        report(0, "serving; press Ctrl-C to stop");
        return;
    }
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; null_fd >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
    sf_fd_close(&null_fd);
    if (write(ready_fd, "", 1) < 0)
        report(0, "the starter is gone");
    sf_fd_close(&ready_fd);
}

enum {
    IN_CHILD = -1
};

/* Returns IN_CHILD in the child. The parent waits until the child is ready or has exited with an
 * error, and then returns its exit status. */
static int detach(sf_endpoint *endpoint)
{
    int ready[2];
    pid_t pid = pipe2(ready, O_CLOEXEC) < 0 || chdir("/") < 0 ? -1 : fork();
    if (pid < 0) {
        int status = report(EXIT_FAILURE, "cannot detach: %s", strerror(errno));
        sf_endpoint_withdraw(endpoint);
        return status;
    }
    close(ready[pid == 0 ? 0 : 1]);
    if (pid == 0) {
        setsid();
        ready_fd = ready[1];
        return IN_CHILD;
    }
    char byte;
    return read(ready[0], &byte, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_serve(int argc, char **argv)
{
    const char *path = NULL;
    bool detached = false;
    const flag flags[] = {
        {"--socket", FLAG_TEXT, &path, "PATH", "to listen at (SHARDFEED_SERVER, or the default)",
         false},
        {"--detach", FLAG_SWITCH, &detached, NULL, "run in the background, and leave when idle",
         false},
        {0},
    };
    const command_line line = {
        "serve [FLAGS]",
        "Do the I/O of this user's loaders on this machine. The first loader "
        "starts a server by itself.",
        "serve --socket /tmp/sweep.sock",
        {flags}};
    int status = flags_parse(&line, argc, argv, NULL);
    if (status != FLAGS_PARSED)
        return status;
    if (detached) {
        close_inherited();
        sf_process_unbind();
    }

    sf_endpoint endpoint;
    sf_failure failure;
    int rc = sf_endpoint_locate(&endpoint, path, &failure);
    if (rc == 0)
        rc = sf_endpoint_listen(&endpoint, &failure);
    if (rc == SF_ENDPOINT_TAKEN)
        return detached ? EXIT_SUCCESS
                        : report(EXIT_FAILURE, "a server already runs at %s", endpoint.path);
    if (rc == 0 && sf_log_setup_open(&failure) < 0)
        report(0, "SHARDFEED_LOG has no effect: %s", failure.text);
    if (rc == 0 && detached && (status = detach(&endpoint)) != IN_CHILD)
        return status;
    if (rc == 0)
        rc = sf_server_run(&endpoint, detached, announce, &failure);
    return rc < 0 ? report(EXIT_FAILURE, "%s", failure.text) : EXIT_SUCCESS;
}
