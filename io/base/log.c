#include "io/base/log.h"

#include "io/base/text.h"
#include "io/base/thread.h"
#include "io/base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    MAX_LINE_BYTES = 1400,
    PERIOD_MS = 60000,
    LINES_PER_PERIOD = 20,
    MAX_QUEUED_BYTES = 1 << 20,
};

static int log_fd = -1;
static atomic_int write_errno;

/* Lines wait here for the writer's thread. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    char *text;
    size_t bytes, capacity;
    bool has_writer, is_writing;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_changed = PTHREAD_COND_INITIALIZER};

const char *sf_log_setting(void)
{
    const char *path = getenv("SHARDFEED_LOG");
    return path && *path ? path : NULL;
}

uint64_t sf_log_setting_hash(void)
{
    return sf_log_setting() ? sf_hash_text(sf_log_setting()) | 1 : 0;
}

int sf_log_open(const char *path, sf_failure *failure)
{
    /* In a shared folder, a link could lead to another of the user's files. Without O_NONBLOCK,
     * opening a named pipe would wait for its reader. */
    int fd = open(
        path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
    struct stat file;
    int rc = 0;
    if (fd < 0 && errno != ELOOP && errno != ENXIO)
        rc = sf_fail_errno(failure, errno, "cannot open %s", path);
    else if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        rc = sf_fail(failure, SF_CAUSE_SYSTEM, "%s is a link, pipe or device, not a regular file",
                     path);
    else if (file.st_uid != geteuid())
        rc = sf_fail(failure, SF_CAUSE_SYSTEM, "%s belongs to another user", path);
    else if (file.st_mode & 077 && fchmod(fd, 0600) < 0)
        rc = sf_fail_errno(failure, errno, "cannot make %s private", path);
    if (rc < 0)
        sf_fd_close(&fd);
    log_fd = fd;
    return rc;
}

static void *write_lines(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (queue.bytes == 0)
            pthread_cond_wait(&queue.has_changed, &queue.lock);
        char *text = queue.text;
        size_t bytes = queue.bytes;
        queue.text = NULL;
        queue.bytes = queue.capacity = 0;
        queue.is_writing = true;
        pthread_mutex_unlock(&queue.lock);
        write_errno = write(log_fd, text, bytes) < 0 ? errno : 0;
        free(text);
        pthread_mutex_lock(&queue.lock);
        queue.is_writing = false;
        pthread_cond_broadcast(&queue.has_changed);
    }
    return unused;
}

/* The writer starts with the first line, since a server forks after it has opened its log. It must
 * not take the signals that the server waits for. */
static bool start_writer(void)
{
    pthread_t writer;
    int number = sf_thread_start_without_signals(&writer, write_lines, NULL);
    if (number == 0)
        pthread_detach(writer);
    write_errno = number ? number : write_errno;
    return number == 0;
}

static void enqueue(const char *line, size_t bytes)
{
    pthread_mutex_lock(&queue.lock);
    queue.has_writer = queue.has_writer || start_writer();
    if (queue.has_writer && queue.bytes + bytes <= MAX_QUEUED_BYTES &&
        sf_vector_reserve(&queue.text, &queue.capacity, queue.bytes + bytes, 1)) {
        memcpy(queue.text + queue.bytes, line, bytes);
        queue.bytes += bytes;
        pthread_cond_broadcast(&queue.has_changed);
    }
    pthread_mutex_unlock(&queue.lock);
}

void sf_log_flush(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.bytes > 0 || queue.is_writing)
        pthread_cond_wait(&queue.has_changed, &queue.lock);
    pthread_mutex_unlock(&queue.lock);
}

void sf_log(const char *format, ...)
{
    if (log_fd < 0)
        return;
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    char line[MAX_LINE_BYTES];
    size_t used = strftime(line, sizeof line, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    used += (size_t)snprintf(line + used, sizeof line - used, ".%03ldZ [%d] ",
                             now.tv_nsec / 1000000, (int)getpid());
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);

    /* A newline in a shard's name must not start a line of its own. */
    sf_text_sanitize(line);
    used = strlen(line);
    line[used++] = '\n';
    enqueue(line, used);
}

int sf_log_write_errno(void)
{
    return write_errno;
}

bool sf_log_admits(sf_log_limit *limit, uint64_t now_ms)
{
    if (log_fd < 0)
        return false;
    if (now_ms >= limit->period_end_ms) {
        limit->period_end_ms = now_ms + PERIOD_MS;
        limit->lines = 0;
    }
    if (limit->lines == LINES_PER_PERIOD) {
        limit->omitted++;
        return false;
    }
    if (limit->omitted)
        sf_log("%" PRIu64 " lines like the next were left out", limit->omitted);
    limit->omitted = 0;
    limit->lines++;
    return true;
}
