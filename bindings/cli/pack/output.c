#include "bindings/cli/pack/output.h"

#include "bindings/cli/common/index_job.h"
#include "io/base/vector.h"
#include "io/formats/sniff.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define DIGITS "0123456789"

pack_path pack_output_hidden_folder(const pack_output *output)
{
    pack_path path;
    snprintf(path.text, sizeof path.text, "%s.%s.partial/", output->folder, output->stem);
    return path;
}

SF_PRINTF(3)
static pack_path path_in(const pack_output *output, pack_stage stage, const char *format, ...)
{
    pack_path path = pack_output_hidden_folder(output);
    size_t used = strlen(stage == PACK_STAGED ? path.text : output->folder);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + used, sizeof path.text - used, format, arguments);
    va_end(arguments);
    return path;
}

pack_path pack_output_shard(const pack_output *output, pack_stage stage, uint32_t number)
{
    return path_in(output, stage, "%s%0*" PRIu32 "%s", output->before, output->digits, number,
                   output->after);
}

pack_path pack_output_index(const pack_output *output, pack_stage stage)
{
    return path_in(output, stage, "%s.index", output->stem);
}

static void put_escaped(const char *text, FILE *out)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr("{}\\:", *text) ? "\\" : "", *text);
}

char *pack_output_urls(const pack_output *output, pack_stage stage, uint32_t shards)
{
    char *urls;
    size_t bytes;
    FILE *out = open_memstream(&urls, &bytes);
    if (!out)
        return NULL;
    pack_path start = path_in(output, stage, "%s", output->before);
    if (*start.text != '/' && strchr(start.text, ':')) /* which could be taken for a URL's scheme */
        fputs("./", out);
    put_escaped(start.text, out);
    fprintf(out, "{%0*d..%0*" PRIu32 "}", output->digits, 0, output->digits, shards - 1);
    put_escaped(output->after, out);
    return fclose(out) == 0 ? urls : NULL;
}

bool pack_output_owns(const pack_output *output, const char *name)
{
    if (sf_starts_with(name, output->stem) && strcmp(name + strlen(output->stem), ".index") == 0)
        return true;
    if (!sf_starts_with(name, output->before))
        return false;
    name += strlen(output->before);
    size_t digits = strspn(name, DIGITS);
    size_t width = sf_max((size_t)output->digits, 1);
    return (digits == width || (digits > width && *name != '0')) &&
           strcmp(name + digits, output->after) == 0;
}

/* "train-%06d.tar" and "%06d-train.tar" both give "train". */
static void name_index(pack_output *output)
{
    static const char separators[] = "-_. ";
    int before_bytes = (int)strlen(output->before);
    while (before_bytes > 0 && strchr(separators, output->before[before_bytes - 1]))
        before_bytes--;
    const char *after = output->after + (before_bytes ? 0 : strspn(output->after, "-_ "));
    int after_bytes = (int)strcspn(after, ".");
    if (before_bytes + after_bytes == 0 ||
        snprintf(output->stem, sizeof output->stem, "%.*s%.*s", before_bytes, output->before,
                 after_bytes, after) < 0)
        snprintf(output->stem, sizeof output->stem, "shards");
}

static int parse_pattern(pack_output *output, const char *pattern, sf_failure *failure)
{
    const char *slash = strrchr(pattern, '/');
    const char *name = slash ? slash + 1 : pattern;
    const char *percent = strchr(name, '%');
    size_t digits = percent ? strspn(percent + 1, DIGITS) : 0;
    if (strstr(pattern, "://"))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "shards are written to local files; upload them afterwards");
    if (!percent || percent[1 + digits] != 'd' || strchr(percent + 1, '%') || digits > 2 ||
        strspn(percent + 2 + digits, DIGITS) || strlen(pattern) >= PATH_MAX - NAME_MAX ||
        strlen(name) > 200)
        return sf_fail(
            failure, SF_CAUSE_SETTING,
            "the shards' name needs one number, as in train-%%06d.tar, which '%s' has not",
            pattern);
    output->digits = (int)strtol(percent + 1, NULL, 10);
    snprintf(output->folder, sizeof output->folder, "%.*s", (int)(name - pattern), pattern);
    snprintf(output->before, sizeof output->before, "%.*s", (int)(percent - name), name);
    snprintf(output->after, sizeof output->after, "%s", percent + 2 + digits);
    name_index(output);
    output->is_zstd = sf_name_is_compressed(name);
    if (!sf_name_is_shard(name) || (output->is_zstd && !strcasestr(output->after, "zst")))
        return sf_fail(failure, SF_CAUSE_SETTING, "the shards' name must end in .tar or .tar.zst");
    return 0;
}

static const char *folder_of(const pack_output *output)
{
    return *output->folder ? output->folder : ".";
}

static int make_folders(const pack_output *output, sf_failure *failure)
{
    pack_path path = pack_output_hidden_folder(output);
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (mkdir(path.text, 0777) < 0 && errno != EEXIST)
            return sf_fail_errno(failure, errno, "cannot make the folder %s", path.text);
    }
    return 0;
}

/* Removes everything inside a folder, without following links. */
static void empty_folder(int parent_fd, const char *name)
{
    int fd = openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            unlinkat(fd, entry->d_name, 0) < 0) {
            empty_folder(fd, entry->d_name);
            unlinkat(fd, entry->d_name, AT_REMOVEDIR);
        }
    }
    if (folder)
        closedir(folder);
    else
        sf_fd_close(&fd);
}

static int list_own_files(const pack_output *output, sf_strings *names, sf_failure *failure)
{
    DIR *folder = opendir(folder_of(output));
    if (!folder)
        return sf_fail_errno(failure, errno, "cannot list %s", folder_of(output));
    int rc = 0;
    for (struct dirent *entry; rc == 0 && (entry = readdir(folder));) {
        if (pack_output_owns(output, entry->d_name) &&
            !sf_strings_adopt(names, strdup(entry->d_name)))
            rc = sf_fail_memory(failure);
    }
    closedir(folder);
    return rc;
}

int pack_output_open(pack_output *output, const char *pattern, bool overwrites, sf_failure *failure)
{
    int rc = parse_pattern(output, pattern, failure);
    if (rc < 0 || (rc = make_folders(output, failure)) < 0)
        return rc;
    pack_path stage = pack_output_hidden_folder(output);
    stage.text[strlen(stage.text) - 1] = 0; /* O_NOFOLLOW has no effect with the slash */
    output->stage_fd = open(stage.text, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (output->stage_fd < 0)
        return sf_fail_errno(failure, errno, "cannot open %s", stage.text);
    if (flock(output->stage_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        sf_fd_close(&output->stage_fd);
        return sf_fail(failure, SF_CAUSE_SETTING, "another process is writing %s", pattern);
    }
    empty_folder(output->stage_fd, "."); /* a killed run may have left files */
    stat(folder_of(output), &output->folder_info);
    sf_strings earlier = {0};
    rc = list_own_files(output, &earlier, failure);
    if (rc == 0 && earlier.count > 0 && !overwrites)
        rc = sf_fail(
            failure, SF_CAUSE_SETTING,
            "%s%s exists; choose another name, or pass --overwrite (overwrite=True in Python)",
            output->folder, earlier.items[0]);
    sf_strings_free(&earlier);
    if (rc < 0)
        pack_output_close(output);
    return rc;
}

int pack_output_make_index(const pack_output *output, uint32_t shards, uint64_t samples,
                           sf_failure *failure)
{
    char *urls = pack_output_urls(output, PACK_STAGED, shards);
    if (!urls)
        return sf_fail_memory(failure);
    const sf_settings settings = {sizeof settings, (const char *const *)&urls, 1, .batch_size = 1,
                                  .world_size = 1};
    index_size size;
    int rc = index_job_run(&settings, pack_output_index(output, PACK_STAGED).text, &size, failure);
    free(urls);
    if (rc == 0 && size.samples != samples)
        return sf_fail(
            failure, SF_CAUSE_DATA,
            "%" PRIu64 " samples would be read as %" PRIu64
            ", since neighbours with the same key share no field; give them keys of their own",
            samples, size.samples);
    return rc;
}

static int move(pack_path from, pack_path to, sf_failure *failure)
{
    return rename(from.text, to.text) < 0 ? sf_fail_errno(failure, errno, "cannot make %s", to.text)
                                          : 0;
}

/* The old index is removed first and the new one is moved last, so shards that have an index are
 * always a complete set. */
int pack_output_publish(const pack_output *output, uint32_t shards, sf_failure *failure)
{
    sf_strings earlier = {0};
    int rc = list_own_files(output, &earlier, failure);
    if (rc == 0)
        unlink(pack_output_index(output, PACK_FINAL).text);
    for (size_t i = 0; rc == 0 && i < earlier.count; i++)
        unlink(path_in(output, PACK_FINAL, "%s", earlier.items[i]).text);
    sf_strings_free(&earlier);
    for (uint32_t i = 0; rc == 0 && i < shards; i++)
        rc = move(pack_output_shard(output, PACK_STAGED, i),
                  pack_output_shard(output, PACK_FINAL, i), failure);
    return rc < 0 ? rc
                  : move(pack_output_index(output, PACK_STAGED),
                         pack_output_index(output, PACK_FINAL), failure);
}

void pack_output_close(pack_output *output)
{
    empty_folder(output->stage_fd, ".");
    rmdir(pack_output_hidden_folder(output).text);
    sf_fd_close(&output->stage_fd);
}
