#include "bindings/cli/pack/inputs.h"

#include "bindings/cli/common/progress.h"
#include "bindings/cli/pack/writer.h"
#include "io/base/fs.h"
#include "io/base/vector.h"
#include "io/codecs/codec.h"
#include "io/formats/containers.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_stream.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

/* A folder that is being listed, linked to the folders around it. The chain detects loops of links.
 */
typedef struct folder_chain {
    struct stat info;
    const struct folder_chain *outer;
} folder_chain;

/* Whether any component of the path is hidden, or is a file that desktops and file servers leave
 * beside the data. */
static bool is_junk(const char *name)
{
    static const char *const known[] = {"Thumbs.db", "desktop.ini", "@eaDir", "__MACOSX"};
    for (size_t bytes; *name; name += bytes + (name[bytes] == '/')) {
        bytes = strcspn(name, "/");
        if (*name == '.' && strspn(name, ".") < bytes)
            return true;
        for (size_t i = 0; i < SF_COUNT(known); i++) {
            if (bytes == strlen(known[i]) && sf_starts_in_any_case(name, known[i]))
                return true;
        }
    }
    return false;
}

/* Leading "./" is removed, so that a tar of "." gives the same names as the folder itself. */
static char *plain_name(const sf_member *member, const char *ending)
{
    size_t dots = 0;
    while (member->name_bytes >= dots + 2 && memcmp(member->name + dots, "./", 2) == 0)
        dots += 2;
    return sf_printed("%.*s%s", (int)(member->name_bytes - dots), member->name + dots, ending);
}

static bool move_key_to_last_dot(pack_file *file)
{
    size_t last_dot = (size_t)(strrchr(file->name, '.') - file->name);
    if (last_dot == file->key_bytes)
        return true;
    file->old_name = strdup(file->name);
    for (; file->key_bytes < last_dot; file->key_bytes++) {
        if (file->name[file->key_bytes] == '.')
            file->name[file->key_bytes] = '_';
    }
    return file->old_name != NULL;
}

static int add_file(pack_inputs *inputs, const sf_member *member, pack_file file,
                    sf_failure *failure)
{
    if (!sf_vector_reserve(&inputs->files, &inputs->capacity, inputs->count + 1, sizeof file) ||
        !(file.name = plain_name(member, "")))
        return sf_fail_memory(failure);
    file.key_bytes = (uint32_t)sf_name_key_bytes(file.name);
    file.bytes = member->data_bytes;
    if (member->type != SF_MEMBER_FILE || file.key_bytes == 0 || is_junk(file.name)) {
        pack_tally_add(inputs->left_out, file.name, strlen(file.name));
        free(file.name);
        return 0;
    }
    bool is_named = !inputs->splits_at_last_dot || move_key_to_last_dot(&file);
    inputs->files[inputs->count++] = file;
    progress_show("listing", inputs->count, 0, "files");
    return is_named ? pack_check_interrupt(failure) : sf_fail_memory(failure);
}

static int note_folder(pack_inputs *inputs, const sf_member *member, sf_failure *failure)
{
    char *name = plain_name(member, member->name[member->name_bytes - 1] == '/' ? "" : "/");
    if (name && is_junk(name)) {
        free(name);
        return 0;
    }
    return sf_strings_adopt(&inputs->folders, name) ? 0 : sf_fail_memory(failure);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int add_folder(pack_inputs *inputs, uint32_t input, const char *path,
                      const folder_chain *here, sf_failure *failure);

static int add_entry(pack_inputs *inputs, uint32_t input, const char *path,
                     const folder_chain *outer, sf_failure *failure)
{
    folder_chain here = {.outer = outer};
    const char *name = path + strlen(inputs->paths[input]) + 1;
    if (stat(path, &here.info) < 0)
        return sf_fail_errno(failure, errno, "%s", path);
    sf_member member = {S_ISREG(here.info.st_mode) ? SF_MEMBER_FILE : SF_MEMBER_OTHER, name,
                        strlen(name), .data_bytes = (uint64_t)here.info.st_size};
    if (!S_ISDIR(here.info.st_mode))
        return add_file(inputs, &member, (pack_file){.input = input, .location = PACK_IN_FOLDER},
                        failure);
    int rc = is_same(&here.info, &inputs->output->folder_info)
                 ? 0
                 : note_folder(inputs, &member, failure);
    return rc < 0 ? rc : add_folder(inputs, input, path, &here, failure);
}

static int add_folder(pack_inputs *inputs, uint32_t input, const char *path,
                      const folder_chain *here, sf_failure *failure)
{
    for (const folder_chain *outer = here->outer; outer; outer = outer->outer) {
        if (is_same(&outer->info, &here->info))
            return sf_fail(failure, SF_CAUSE_DATA, "%s is a link to a folder that it lies in",
                           path);
    }
    DIR *folder = opendir(path);
    if (!folder)
        return sf_fail_errno(failure, errno, "cannot list %s", path);
    bool is_output = is_same(&here->info, &inputs->output->folder_info);
    int rc = 0;
    for (struct dirent *entry; rc == 0 && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        /* Hidden entries, such as .git, and an earlier run's output are not input. */
        if (*name == '.' || (is_output && pack_output_owns(inputs->output, name)))
            continue;
        char *inner = sf_printed("%s/%s", path, name);
        rc = inner ? add_entry(inputs, input, inner, here, failure) : sf_fail_memory(failure);
        free(inner);
    }
    closedir(folder);
    return rc;
}

static int add_members(pack_inputs *inputs, int fd, pack_file common, sf_failure *failure)
{
    sf_tar_stream stream = {.fd = fd};
    sf_member member;
    int rc;
    while ((rc = sf_tar_stream_next(&stream, &member, failure)) == SF_TAR_MEMBER) {
        pack_file file = common;
        file.offset += member.header + SF_TAR_BLOCK;
        bool is_folder = member.name_bytes > 0 && member.name[member.name_bytes - 1] == '/';
        rc = is_folder ? note_folder(inputs, &member, failure)
                       : add_file(inputs, &member, file, failure);
        if (rc < 0)
            break;
    }
    sf_tar_stream_clear(&stream);
    return rc < 0 ? rc : 0;
}

static int unpack(sf_codec *codec, int from_fd, int to_fd, uint64_t at, sf_failure *failure)
{
    static uint8_t in[SF_MIB];
    static uint8_t out[SF_MIB];
    sf_codec_io io = {0};
    int rc = 0;
    while (rc == 0 && (rc = pack_check_interrupt(failure)) == 0) {
        if (io.in_bytes == 0) {
            ssize_t got = read(from_fd, in, sizeof in);
            if (got < 0)
                return sf_fail_errno(failure, errno, "cannot be read");
            io = (sf_codec_io){.in = in, .in_bytes = (size_t)got, .is_last = got == 0};
        }
        io.out = out;
        io.out_bytes = sizeof out;
        rc = codec->run(codec, &io, failure);
        if (!sf_fs_write_at(to_fd, out, sizeof out - io.out_bytes, at))
            return sf_fail_errno(failure, errno, "cannot be unpacked beside the output");
        at += sizeof out - io.out_bytes;
        progress_show("unpacking", at / SF_MIB, 0, "MiB");
    }
    return rc < 0 ? rc : 0;
}

static int add_tar(pack_inputs *inputs, uint32_t input, int fd, sf_failure *failure)
{
    uint8_t head[SF_SNIFF_BYTES];
    ssize_t bytes = pread(fd, head, sizeof head, 0);
    if (bytes < 0 && errno == ESPIPE)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a pipe cannot be sorted; save it as a file, or if its samples are whole, "
                       "send it to the input -");
    if (bytes < 0)
        return sf_fail_errno(failure, errno, "cannot be read");
    sf_file_type type = sf_file_type_of(head, (size_t)bytes);
    if (sf_container_has_rows(type.container))
        return sf_fail(failure, SF_CAUSE_DATA,
                       "it is %s, whose rows are samples already; a loader reads it as it is",
                       sf_container_name(type.container));
    int rc = sf_file_type_check(type, SF_CONTAINER_TAR, false, failure);
    if (rc < 0 || !type.compression)
        return rc < 0 ? rc
                      : add_members(inputs, fd,
                                    (pack_file){.input = input, .location = PACK_IN_TAR}, failure);
    if (inputs->spool_fd <= 0 && (inputs->spool_fd = sf_fs_open_nameless(
                                      pack_output_hidden_folder(inputs->output).text)) < 0)
        return sf_fail_errno(failure, errno, "cannot be unpacked beside the output");
    uint64_t start = (uint64_t)lseek(inputs->spool_fd, 0, SEEK_END);
    sf_codec *codec = sf_codec_open(type.compression);
    if (!codec)
        return sf_fail_memory(failure);
    rc = unpack(codec, fd, inputs->spool_fd, start, failure);
    codec->close(codec);
    const pack_file common = {.offset = start, .input = input, .location = PACK_IN_SPOOL};
    return rc < 0 ? rc : add_members(inputs, inputs->spool_fd, common, failure);
}

int pack_inputs_add(pack_inputs *inputs, uint32_t input, sf_failure *failure)
{
    const char *path = inputs->paths[input];
    folder_chain top = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int rc = fd < 0 || fstat(fd, &top.info) < 0 ? sf_fail_errno(failure, errno, "%s", path) : 0;
    if (rc == 0 && S_ISDIR(top.info.st_mode))
        rc = add_folder(inputs, input, path, &top, failure);
    else if (rc == 0 && (rc = add_tar(inputs, input, fd, failure)) < 0)
        sf_failure_prefix(failure, "%s", path);
    sf_fd_close(&fd);
    return rc;
}

int pack_inputs_open(const pack_inputs *inputs, const pack_file *file, sf_failure *failure)
{
    bool is_in_folder = file->location == PACK_IN_FOLDER;
    char *path = sf_printed("%s%s%s", inputs->paths[file->input], is_in_folder ? "/" : "",
                            is_in_folder ? pack_file_origin(file) : "");
    if (!path)
        return sf_fail_memory(failure);
    int fd =
        file->location == PACK_IN_SPOOL ? dup(inputs->spool_fd) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    int rc = fd;
    if (fd < 0 || fstat(fd, &info) < 0 || lseek(fd, (off_t)file->offset, SEEK_SET) < 0)
        rc = sf_fail_errno(failure, errno, "%s", path);
    else if (is_in_folder && (uint64_t)info.st_size != file->bytes)
        rc = sf_fail(failure, SF_CAUSE_SOURCE, "%s has changed since it was listed", path);
    if (rc < 0)
        sf_fd_close(&fd);
    free(path);
    return rc;
}

void pack_inputs_clear(pack_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->files[i].name);
        free(inputs->files[i].old_name);
    }
    sf_strings_free(&inputs->folders);
    free(inputs->files);
    if (inputs->spool_fd > 0)
        close(inputs->spool_fd);
}
