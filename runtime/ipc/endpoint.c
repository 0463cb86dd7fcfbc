#include "runtime/ipc/endpoint.h"

#include "io/locations/location.h"
#include "runtime/ipc/protocol.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define LOCK_SUFFIX ".lock"

typedef struct {
    char text[100];
} job_name;

/* A scheduler ends a job's processes with the job, and Slurm a step's with the step. Each has its
 * own cores and memory too, so they must not share a server. The first variable names the job, and
 * the second its step or its task in an array. */
static job_name name_of_job(void)
{
    static const char *const schedulers[][2] = {
        {"SLURM_JOB_ID", "SLURM_STEP_ID"},
        {"PBS_JOBID", "PBS_ARRAY_INDEX"},
        {"LSB_JOBID", "LSB_JOBINDEX"},
        {"JOB_ID", "SGE_TASK_ID"},
    };
    job_name name = {""};
    for (size_t i = 0; !*name.text && i < SF_COUNT(schedulers); i++) {
        const char *job = SF_FIRST_SET(schedulers[i][0]);
        const char *part = SF_FIRST_SET(schedulers[i][1]);
        /* JOB_ID alone could be anybody's variable. SGE always sets the other too. */
        if (*job && (*part || strcmp(schedulers[i][0], "JOB_ID") != 0))
            snprintf(name.text, sizeof name.text, "-job%.40s%s%.20s", job, *part ? "-" : "", part);
    }
    for (char *c = name.text; *c; c++) {
        if (!isalnum((uint8_t)*c) && *c != '-')
            *c = '_';
    }
    return name;
}

/* TMPDIR and XDG_RUNTIME_DIR are not used, because launchers give each rank its own, or share one
 * among machines. */
static int locate_default(sf_endpoint *endpoint, sf_failure *failure)
{
    char folder[40];
    snprintf(folder, sizeof folder, "/tmp/shardfeed-%u", geteuid());
    struct stat info;
    if ((mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &info) < 0)
        return sf_fail_errno(failure, errno, "create %s (SHARDFEED_SERVER names another socket)",
                             folder);
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 077))
        return sf_fail(failure, SF_CAUSE_SYSTEM,
                       "%s is not a private folder of this user; "
                       "remove it, or name another socket in SHARDFEED_SERVER",
                       folder);
    snprintf(endpoint->path, sizeof endpoint->path, "%s/v%d%s.sock", folder, SF_PROTOCOL_VERSION,
             name_of_job().text);
    return 0;
}

int sf_endpoint_locate(sf_endpoint *endpoint, const char *path, sf_failure *failure)
{
    endpoint->listen_fd = endpoint->lock_fd = -1;
    if (!path)
        path = getenv("SHARDFEED_SERVER");
    if (!path || !*path)
        return locate_default(endpoint, failure);
    char *absolute;
    int rc = sf_path_absolute(path, &absolute, failure);
    if (rc < 0)
        return rc;
    if ((size_t)snprintf(endpoint->path, sizeof endpoint->path, "%s", absolute) >=
        sizeof endpoint->path)
        rc = sf_fail(failure, SF_CAUSE_SETTING, "the path in SHARDFEED_SERVER is too long");
    free(absolute);
    return rc;
}

int sf_endpoint_locate_to_watch(sf_endpoint *endpoint, const char *path, sf_failure *failure)
{
    int rc = sf_endpoint_locate(endpoint, path, failure);
    if (rc < 0 || path || *SF_FIRST_SET("SHARDFEED_SERVER") || !*SF_FIRST_SET("SLURM_JOB_ID") ||
        access(endpoint->path, F_OK) == 0)
        return rc;
    const char *job = strstr(endpoint->path, "-job") + 1;
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%.*s{,-*}.sock",
             (int)(job + strcspn(job, "-.") - endpoint->path), endpoint->path);
    glob_t found;
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0) {
        const char *latest = found.gl_pathv[0];
        for (size_t i = 1; i < found.gl_pathc; i++)
            latest = strverscmp(found.gl_pathv[i], latest) > 0 ? found.gl_pathv[i] : latest;
        snprintf(endpoint->path, sizeof endpoint->path, "%s", latest);
    }
    globfree(&found);
    return 0;
}

sf_endpoint sf_endpoint_nth(const sf_endpoint *first, unsigned nth)
{
    sf_endpoint endpoint = *first;
    size_t bytes = strlen(endpoint.path);
    if (nth > 1)
        snprintf(endpoint.path + bytes, sizeof endpoint.path - bytes, ".%u", nth);
    return endpoint;
}

/* Bind or connect. A path too long for an address is reached through its folder's descriptor. */
static int with_address(int fd, const char *path, bool binding)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int folder_fd = -1;
    size_t bytes = (size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (bytes >= sizeof address.sun_path) {
        const char *name = strrchr(path, '/') + 1;
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(name - path), path);
        folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder_fd < 0)
            return -errno;
        bytes = (size_t)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s",
                                 folder_fd, name);
    }
    int rc = -ENAMETOOLONG;
    if (bytes < sizeof address.sun_path) {
        const struct sockaddr *general = (const struct sockaddr *)&address;
        rc = binding ? bind(fd, general, sizeof address) : connect(fd, general, sizeof address);
        rc = rc < 0 ? -errno : 0;
    }
    sf_fd_close(&folder_fd);
    return rc;
}

typedef struct {
    char text[PATH_MAX + sizeof LOCK_SUFFIX];
} lock_path;

static lock_path lock_path_of(const sf_endpoint *endpoint)
{
    lock_path path;
    snprintf(path.text, sizeof path.text, "%s" LOCK_SUFFIX, endpoint->path);
    return path;
}

static int take_lock(sf_endpoint *endpoint, sf_failure *failure)
{
    lock_path path = lock_path_of(endpoint);
    for (;;) {
        int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        struct stat info;
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &info) < 0) {
            int number = errno;
            sf_fd_close(&fd);
            return number == EWOULDBLOCK ? SF_ENDPOINT_TAKEN
                                         : sf_fail_errno(failure, number, "lock %s", path.text);
        }
        if (info.st_nlink > 0) {
            endpoint->lock_fd = fd;
            return 0;
        }
        close(fd); /* A server that was leaving has removed this file. */
    }
}

static int open_listener(sf_endpoint *endpoint, sf_failure *failure)
{
    struct stat info;
    if (lstat(endpoint->path, &info) == 0) {
        if (!S_ISSOCK(info.st_mode))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "%s exists and is no socket; name another path in SHARDFEED_SERVER",
                           endpoint->path);
        unlink(endpoint->path); /* The lock was free, so a killed server left this socket. */
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The socket's mode becomes the file's. */
    int rc = fd < 0 || fchmod(fd, 0600) < 0 ? -errno : with_address(fd, endpoint->path, true);
    if (rc == 0 && listen(fd, SOMAXCONN) < 0)
        rc = -errno;
    if (rc < 0) {
        sf_fd_close(&fd);
        return sf_fail_errno(failure, -rc, "listen at %s", endpoint->path);
    }
    endpoint->listen_fd = fd;
    return 0;
}

int sf_endpoint_listen(sf_endpoint *endpoint, sf_failure *failure)
{
    int rc = take_lock(endpoint, failure);
    if (rc != 0)
        return rc;
    rc = open_listener(endpoint, failure);
    if (rc < 0)
        sf_endpoint_withdraw(endpoint);
    return rc;
}

void sf_endpoint_withdraw(sf_endpoint *endpoint)
{
    if (endpoint->listen_fd >= 0)
        unlink(endpoint->path);
    if (endpoint->lock_fd >= 0)
        unlink(lock_path_of(endpoint).text);
    sf_fd_close(&endpoint->listen_fd);
    sf_fd_close(&endpoint->lock_fd);
}

void sf_endpoint_tidy(const sf_endpoint *endpoint)
{
    lock_path path = lock_path_of(endpoint);
    int fd = open(path.text, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    struct stat info;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &info) == 0 &&
        info.st_nlink > 0) {
        if (lstat(endpoint->path, &info) == 0 && S_ISSOCK(info.st_mode))
            unlink(endpoint->path);
        unlink(path.text);
    }
    sf_fd_close(&fd);
}

bool sf_peer_is_trusted(int fd, pid_t *pid)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) < 0)
        return false;
    *pid = peer.pid;
    return peer.uid == geteuid();
}

int sf_endpoint_connect(const sf_endpoint *endpoint, uint32_t timeout_ms, int *fd_out,
                        sf_failure *failure)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return sf_fail_errno(failure, errno, "create a socket");
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);

    pid_t pid;
    int rc = with_address(fd, endpoint->path, false);
    if (rc == -ENOENT || rc == -ECONNREFUSED || rc == -EINTR)
        rc = SF_ENDPOINT_SILENT;
    else if (rc < 0)
        rc = sf_fail_errno(failure, -rc, "connect to the server at %s", endpoint->path);
    else if (!sf_peer_is_trusted(fd, &pid))
        rc =
            sf_fail(failure, SF_CAUSE_SYSTEM, "the server at %s is another user's", endpoint->path);
    if (rc != 0)
        close(fd);
    else
        *fd_out = fd;
    return rc;
}
