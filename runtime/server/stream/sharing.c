#include "runtime/server/stream/sharing.h"

#include "sampler/permutation.h"

#include <ctype.h>

/* The usual tools take their account from these variables, though no command names them. */
static bool chooses_account(const char *variable)
{
    static const char *const prefixes[] = {
        "HOME=",     "AWS_",     "BOTO_",         "S3_",       "GOOGLE_",  "GCS_",
        "CLOUDSDK_", "AZURE_",   "RCLONE_",       "MC_",       "HF_TOKEN", "HF_ENDPOINT=",
        "HF_HOME=",  "HF_OIDC_", "GCE_METADATA_", "IDENTITY_", "MSI_",
    };
    for (size_t i = 0; i < SF_COUNT(prefixes); i++) {
        if (sf_starts_with(variable, prefixes[i]))
            return true;
    }
    return false;
}

typedef struct {
    const char *text;
    size_t bytes;
} word;

/* Compares "WORD=" with the start of "NAME=value", in the order of strcmp(). */
static int compare_with_name(const void *key, const void *item)
{
    const word *name = key;
    const char *variable = *(const char *const *)item;
    int order = strncmp(name->text, variable, name->bytes);
    return order ? order : '=' - (uint8_t)variable[name->bytes];
}

/* Any word counts, not only $NAME, since a command may quote a script in another language. */
static uint64_t fold_named_variables(uint64_t hash, const char *command, const sf_access *access)
{
    while (*command && access->environment_count) {
        word name = {command, 0};
        while (isalnum((uint8_t)command[name.bytes]) || command[name.bytes] == '_')
            name.bytes++;
        const char *const *variable =
            name.bytes
                ? (const char *const *)bsearch(&name, (const void *)access->environment,
                                               access->environment_count,
                                               sizeof *access->environment, compare_with_name)
                : NULL;
        if (variable)
            hash = sf_key_fold(hash, sf_hash_text(*variable));
        command += sf_max(name.bytes, 1);
    }
    return hash;
}

sf_stream_key sf_stream_key_of(const sf_open_request *open)
{
    const sf_stream_spec *stream = &open->stream;
    sf_stream_key key = {.open = open, .context = sf_hash_text(stream->cache_folder)};
    for (uint32_t i = 0; i < stream->dataset_count; i++) {
        const sf_dataset_spec *dataset = &stream->datasets[i];
        const sf_access *access = &dataset->access;
        bool runs_own_commands = *access->s3_command || *access->gs_command;
        key.variables = fold_named_variables(key.variables, access->s3_command, access);
        key.variables = fold_named_variables(key.variables, access->gs_command, access);
        for (uint32_t n = 0; n < dataset->shards; n++) {
            const char *location = stream->locations[dataset->first_shard + n];
            runs_own_commands |= sf_url_is_pipe(location);
            if (sf_url_is_pipe(location))
                key.variables = fold_named_variables(key.variables, location, access);
        }
        /* The user's commands may read any variable. The services' libraries read known ones. */
        for (uint32_t n = 0; n < access->environment_count; n++) {
            uint64_t hash = sf_hash_text(access->environment[n]);
            if (runs_own_commands)
                key.context = sf_key_fold(key.context, hash);
            if (chooses_account(access->environment[n]))
                key.variables = sf_key_fold(key.variables, hash);
        }
    }
    return key;
}

static bool same_strings(const char *const *a, const char *const *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(a[i], b[i]) != 0)
            return false;
    }
    return true;
}

static bool same_numbers(const uint64_t *a, const uint64_t *b, size_t count)
{
    return count == 0 || memcmp(a, b, count * sizeof *a) == 0;
}

static bool same_access(const sf_access *a, const sf_access *b)
{
    return a->stall_timeout_ms == b->stall_timeout_ms &&
           a->retry_timeout_ms == b->retry_timeout_ms && a->header_count == b->header_count &&
           same_strings(a->headers, b->headers, a->header_count) &&
           same_strings(a->texts, b->texts, SF_ACCESS_TEXTS);
}

/* The server reads only the selected columns of Parquet, and all fields of the other formats. */
static bool reads_same_fields(const sf_dataset_spec *a, const sf_dataset_spec *b,
                              sf_container container)
{
    if (container != SF_CONTAINER_PARQUET && container != SF_CONTAINER_UNKNOWN)
        return true;
    return a->field_count == b->field_count && same_strings(a->fields, b->fields, a->field_count);
}

static bool same_dataset(const sf_dataset_spec *a, const sf_dataset_spec *b,
                         const char *first_location)
{
    sf_container container = a->container == SF_CONTAINER_UNKNOWN
                                 ? sf_container_of_name(sf_url_file_name(first_location).text)
                                 : a->container;
    return a->shards == b->shards && a->expected_samples == b->expected_samples &&
           a->container == b->container && strcmp(a->filters, b->filters) == 0 &&
           strcmp(a->buckets, b->buckets) == 0 && reads_same_fields(a, b, container) &&
           a->with_ids == b->with_ids && strcmp(a->requirement, b->requirement) == 0 &&
           (container == SF_CONTAINER_TAR || strcmp(a->row_requirement, b->row_requirement) == 0) &&
           a->index_is_own == b->index_is_own && a->index_count == b->index_count &&
           same_strings(a->index, b->index, a->index_count) && same_access(&a->access, &b->access);
}

static bool same_source(const sf_mix_source_spec *a, const sf_mix_source_spec *b)
{
    return a->dataset == b->dataset && a->lanes == b->lanes && a->seed == b->seed &&
           a->id_count == b->id_count && same_numbers(a->ids, b->ids, a->id_count);
}

static bool same_weights(const sf_weights *a, const sf_weights *b)
{
    return a->sources == b->sources && a->phases == b->phases &&
           same_numbers(a->starts, b->starts, a->phases) &&
           same_numbers(a->weights, b->weights, (size_t)a->phases * a->sources);
}

static bool same_settings(const sf_stream_spec *a, const sf_stream_spec *b)
{
    bool same = memcmp(&a->order, &b->order, sizeof a->order) == 0 &&
                a->memory_bytes == b->memory_bytes && a->cache_bytes == b->cache_bytes &&
                a->skips_damage == b->skips_damage && a->dataset_count == b->dataset_count &&
                a->shards == b->shards && same_weights(&a->weights, &b->weights) &&
                same_strings(a->locations, b->locations, a->shards) &&
                memcmp(a->hints, b->hints, a->shards * sizeof *a->hints) == 0;
    for (uint32_t i = 0; same && i < a->dataset_count; i++)
        same = same_dataset(&a->datasets[i], &b->datasets[i],
                            a->locations[a->datasets[i].first_shard]);
    for (uint32_t i = 0; same && i < a->weights.sources; i++)
        same = same_source(&a->sources[i], &b->sources[i]);
    return same;
}

static bool is_of_first_job(const sf_sharers *sharers, const sf_stream_key *key)
{
    return key->open->feed.job && key->open->feed.job == sharers->first.open->feed.job;
}

static const struct sf_sharer *find_process(const sf_sharers *sharers, const sf_stream_key *key)
{
    for (size_t i = 0; i < sharers->count; i++) {
        if (sharers->members[i].process == key->open->feed.process)
            return &sharers->members[i];
    }
    return NULL;
}

bool sf_sharers_accept(const sf_sharers *sharers, const sf_stream_key *key)
{
    const sf_stream_key *first = &sharers->first;
    if (key->variables != first->variables ||
        !same_settings(&key->open->stream, &first->open->stream))
        return false;
    if (key->context == first->context)
        return true;
    /* A process that comes again with another context has changed its variables, perhaps to read
     * other data, or belongs to a later job that looks the same. */
    const struct sf_sharer *earlier = find_process(sharers, key);
    return is_of_first_job(sharers, key) && (!earlier || earlier->context == key->context);
}

bool sf_sharers_add(sf_sharers *sharers, const sf_stream_key *key)
{
    if (!is_of_first_job(sharers, key) || find_process(sharers, key))
        return true;
    if (!sf_vector_reserve(&sharers->members, &sharers->capacity, sharers->count + 1,
                           sizeof *sharers->members))
        return false;
    sharers->members[sharers->count++] = (struct sf_sharer){key->open->feed.process, key->context};
    return true;
}

bool sf_sharers_init(sf_sharers *sharers, const sf_open_request *open)
{
    *sharers = (sf_sharers){.first = sf_stream_key_of(open)};
    return sf_sharers_add(sharers, &sharers->first);
}

void sf_sharers_free(sf_sharers *sharers)
{
    free(sharers->members);
    *sharers = (sf_sharers){0};
}
