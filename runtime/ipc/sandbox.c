#include "runtime/ipc/sandbox.h"

#include "io/base/fs.h"
#include "runtime/ipc/process_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MAX_CONFIG_BYTES (4 * SF_MIB)

/* Leaves out the first two numbers of each line, and the propagation tags, which differ between
 * namespaces that have the same mounts. Returns 0 if the table cannot be read. */
static uint64_t hash_mounts(void)
{
    FILE *file = fopen("/proc/self/mountinfo", "re");
    if (!file)
        return 0;
    uint64_t hash = SF_HASH_START;
    for (int field = 0, c; (c = getc_unlocked(file)) != EOF;) {
        if (field >= 2 && field <= 4) /* the device, its directory, and the mount point */
            hash = sf_hash_byte(hash, (uint8_t)c);
        field = c == '\n' ? 0 : field + (c == ' ');
    }
    fclose(file);
    return hash;
}

sf_sandbox sf_sandbox_read(void)
{
    return (sf_sandbox){
        .mount_namespace = sf_process_namespace("mnt"),
        .mounts_hash = hash_mounts(),
        .network_namespace = sf_process_namespace("net"),
        .memory_bytes = sf_process_memory_bytes(),
        .address_bytes = sf_process_limit(RLIMIT_AS),
        .file_bytes = sf_process_limit(RLIMIT_FSIZE),
    };
}

/* Absolute links resolve within the server's root too. Before Linux 5.6 this fails. */
static int open_as_server(int root_fd, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
}

/* A file that both lack counts as the same, since the server then reports the right error. */
static bool is_same_file(int root_fd, const char *path)
{
    struct stat own;
    struct stat other;
    bool exists = stat(path, &own) == 0;
    int fd = open_as_server(root_fd, path, O_PATH);
    if (fd < 0)
        return !exists && errno == ENOENT;
    bool same = exists && fstat(fd, &other) == 0 && own.st_dev == other.st_dev &&
                own.st_ino == other.st_ino;
    close(fd);
    return same;
}

/* Containers of one image each have their own copy of a file such as the certificates. */
static bool is_same_config(int root_fd, const char *path)
{
    if (!*path || is_same_file(root_fd, path))
        return true;
    size_t bytes = 0;
    uint8_t *own = sf_fs_read(path, MAX_CONFIG_BYTES, &bytes);
    uint8_t *other = malloc(bytes + 1);
    int fd = open_as_server(root_fd, path, O_RDONLY | O_NONBLOCK);
    bool same = own && other && fd >= 0 && read(fd, other, bytes + 1) == (ssize_t)bytes &&
                memcmp(own, other, bytes) == 0;
    sf_fd_close(&fd);
    free(other);
    free(own);
    return same;
}

/* The server makes the folder if need be, so its nearest parent that exists decides. */
static bool is_same_folder(int root_fd, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", folder);
    for (char *slash; access(path, F_OK) < 0 && (slash = strrchr(path, '/'));)
        *slash = 0;
    return is_same_file(root_fd, *path ? path : "/");
}

static bool are_same_files(int root_fd, const char *const *locations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (sf_url_is_file(locations[i]) && !is_same_file(root_fd, locations[i]))
            return false;
    }
    return true;
}

static bool sees_same_files(int root_fd, const sf_stream_spec *stream)
{
    for (uint32_t i = 0; i < stream->dataset_count; i++) {
        const sf_dataset_spec *dataset = &stream->datasets[i];
        const sf_access *access = &dataset->access;
        bool runs_commands = *access->folder; /* which may read any file */
        if (runs_commands || !are_same_files(root_fd, dataset->index, dataset->index_count) ||
            !is_same_config(root_fd, access->ca_file) ||
            !is_same_config(root_fd, access->ca_folder) ||
            !is_same_config(root_fd, access->hub_token_file) ||
            !is_same_config(root_fd, access->s3_key_file))
            return false;
    }
    return (!stream->cache_bytes || is_same_folder(root_fd, stream->cache_folder)) &&
           (!*stream->exchange_folder || is_same_folder(root_fd, stream->exchange_folder)) &&
           are_same_files(root_fd, stream->locations, stream->shards);
}

static bool are_local(const char *const *locations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!sf_url_is_file(locations[i]))
            return false;
    }
    return true;
}

static bool uses_network(const sf_stream_spec *stream)
{
    for (uint32_t i = 0; i < stream->dataset_count; i++) {
        if (!are_local(stream->datasets[i].index, stream->datasets[i].index_count))
            return true;
    }
    return !are_local(stream->locations, stream->shards);
}

/* Whoever runs a service chose its limits, but the client must still be able to map its arenas. */
static bool limits_suit(const sf_sandbox *server, const sf_sandbox *own)
{
    if (server->is_service)
        return server->address_bytes <= own->address_bytes;
    return server->memory_bytes == own->memory_bytes &&
           server->address_bytes == own->address_bytes && server->file_bytes == own->file_bytes;
}

bool sf_sandbox_suits(const sf_sandbox *server, int root_fd, const sf_stream_spec *stream)
{
    const sf_sandbox own = sf_sandbox_read();
    if (!limits_suit(server, &own) ||
        (server->network_namespace != own.network_namespace && uses_network(stream)))
        return false;
    struct stat own_root;
    struct stat root;
    bool same_root = stat("/", &own_root) == 0 && fstat(root_fd, &root) == 0 &&
                     own_root.st_dev == root.st_dev && own_root.st_ino == root.st_ino;
    bool same_mounts = server->mount_namespace == own.mount_namespace ||
                       (own.mounts_hash && server->mounts_hash == own.mounts_hash);
    return (same_root && same_mounts) || sees_same_files(root_fd, stream);
}
