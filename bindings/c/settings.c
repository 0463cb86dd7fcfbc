#include "bindings/c/settings.h"

#include "bindings/c/error.h"
#include "bindings/c/sized_struct.h"
#include "bindings/c/sources.h"
#include "io/base/log.h"
#include "io/formats/fields.h"
#include "io/formats/values/filter.h"
#include "io/locations/location.h"
#include "io/reactor/reactor.h"
#include "runtime/client/ranks.h"
#include "runtime/client/resolve.h"
#include "runtime/ipc/process_limits.h"

#include <stdio.h>

_Static_assert(SF_SHUFFLE_PIECES == (int)SF_ORDER_PIECES &&
                   SF_SHUFFLE_SHARDS == (int)SF_ORDER_SHARDS &&
                   SF_SHUFFLE_NONE == (int)SF_ORDER_STORAGE &&
                   SF_SHUFFLE_SAMPLES == (int)SF_ORDER_SAMPLES &&
                   SF_TAIL_PAD == (int)SF_SLICE_PAD && SF_TAIL_DROP == (int)SF_SLICE_DROP &&
                   SF_TAIL_EXACT == (int)SF_SLICE_EXACT,
               "the public values are passed on as they are");

int sf_settings_read(const sf_settings *given, sf_settings *settings, sf_failure *failure)
{
    if (sf_struct_read(given, offsetof(sf_settings, tail), settings, sizeof *settings,
                       "sf_settings", failure) < 0)
        return SF_CAUSE_SETTING;
    const struct {
        const char *name;
        const void *items;
        size_t count;
    } lists[] = {
        {"urls", settings->urls, settings->url_count},
        {"headers", settings->headers, settings->header_count},
        {"required_fields", settings->required_fields, settings->required_field_count},
        {"fields", settings->fields, settings->field_count},
        {"subset", settings->subset, settings->subset_count},
        {"mix", settings->mix, settings->mix_count},
        {"mix_steps", settings->mix_steps, settings->mix_step_count},
        {"difficulty", settings->difficulty, settings->difficulty_count},
        {"curriculum", settings->curriculum, settings->curriculum_step_count},
    };
    for (size_t i = 0; i < SF_COUNT(lists); i++) {
        if (lists[i].count && !lists[i].items)
            return sf_fail(failure, SF_CAUSE_SETTING, "%s is NULL, but has a count", lists[i].name);
    }
    if (settings->subset && !settings->subset_count)
        return sf_fail(failure, SF_CAUSE_SETTING, "the subset is empty");
    return 0;
}

bool sf_settings_name_tars(const sf_settings *settings)
{
    if (settings->format && *settings->format)
        return strcmp(settings->format, "tar") == 0;
    return settings->url_count > 0 &&
           sf_container_of_name(sf_url_file_name(settings->urls[0]).text) == SF_CONTAINER_TAR;
}

static uint32_t or_default(uint32_t value, uint32_t fallback)
{
    return value ? value : fallback;
}

static int make_feed_spec(const sf_settings *settings, sf_feed_spec *feed, sf_failure *failure)
{
    sf_ranks ranks;
    sf_reactor_kind reactor;
    int rc = sf_ranks_from_environment(&ranks, failure);
    const sf_ranks launched = ranks;
    if (settings->world_size) { /* The launcher's variables are then only a hint. */
        ranks.rank = settings->rank;
        ranks.world_size = settings->world_size;
    } else if (rc < 0) {
        return rc;
    } else if (settings->rank) {
        return sf_fail(failure, SF_CAUSE_SETTING, "rank is set, so world_size must be too");
    }
    if (sf_reactor_kind_from_environment(&reactor, failure) < 0)
        return SF_CAUSE_SETTING;
    *feed = (sf_feed_spec){
        .split = {settings->batch_size, ranks.rank, ranks.world_size, settings->tail},
        .end_epoch = settings->end_epoch ? settings->end_epoch : UINT64_MAX,
        .local_ranks =
            (uint32_t)sf_min(or_default(ranks.local_ranks, UINT32_MAX), ranks.world_size),
        .max_requests = or_default(settings->max_requests, SF_DEFAULT_MAX_REQUESTS),
        .reactor = reactor,
        .log_hash = sf_log_setting_hash(),
        .machines = ranks.world_size > 1 ? ranks.machines : 1,
        .held_batches = (uint32_t)sf_clamp(settings->held_batches, 1, UINT32_MAX),
    };
    uint64_t address_bytes = sf_process_free_address_bytes();
    feed->address_bytes = address_bytes == UINT64_MAX ? 0 : sf_max(address_bytes, 1);
    sf_identify_job(&launched, feed);
    return 0;
}

/* The server has another working directory, so paths are sent to it as absolute ones. `owned` keeps
 * the new string. */
static int make_absolute(const char **path, sf_strings *owned, sf_failure *failure)
{
    if (!**path)
        return 0;
    char *absolute;
    int rc = sf_path_absolute(*path, &absolute, failure);
    if (rc < 0)
        return rc;
    if (!sf_strings_adopt(owned, absolute))
        return sf_fail_memory(failure);
    *path = absolute;
    return 0;
}

static int find_cache_folder(sf_draft *draft, sf_failure *failure)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"SHARDFEED_CACHE", ""}, {"XDG_CACHE_HOME", "/shardfeed"}, {"HOME", "/.cache/shardfeed"}};
    draft->stream.cache_folder = "";
    for (size_t i = 0; i < SF_COUNT(places); i++) {
        const char *base = getenv(places[i].variable);
        char *folder;
        if (!base || !*base)
            continue;
        if (asprintf(&folder, "%s%s", base, places[i].below) < 0 ||
            !sf_strings_adopt(&draft->owned, folder))
            return sf_fail_memory(failure);
        draft->stream.cache_folder = folder;
        break;
    }
    return make_absolute(&draft->stream.cache_folder, &draft->owned, failure);
}

static int find_exchange_folder(sf_draft *draft, sf_failure *failure)
{
    const char *folder = draft->stream.exchange_folder = SF_FIRST_SET("SHARDFEED_EXCHANGE");
    if (sf_url_has_scheme(folder))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "SHARDFEED_EXCHANGE must be the path of a folder, not %s",
                       sf_url_redact(folder).text);
    return make_absolute(&draft->stream.exchange_folder, &draft->owned, failure);
}

static int select_fields(sf_draft *draft, const sf_settings *settings, sf_dataset_spec *dataset,
                         sf_failure *failure)
{
    if (settings->field_count == 0)
        return 0;
    sf_strings names = {0};
    bool has_memory =
        sf_row_field_names(settings->fields, settings->field_count, &names) &&
        sf_row_field_names(settings->required_fields, settings->required_field_count, &names);
    const char **kept = has_memory ? sf_draft_allocate(draft, names.count, sizeof *kept) : NULL;
    has_memory = kept != NULL;
    for (size_t i = 0; has_memory && i < names.count; i++) {
        kept[i] = names.items[i];
        has_memory = sf_strings_adopt(&draft->owned, names.items[i]);
        names.items[i] = NULL;
    }
    dataset->fields = kept;
    dataset->field_count = (uint32_t)names.count;
    sf_strings_free(&names);
    return has_memory ? 0 : sf_fail_memory(failure);
}

/* A name that no tar's field can have is an error only if the shards are known to be tars. */
static int require_fields(sf_draft *draft, const sf_settings *settings, sf_dataset_spec *dataset,
                          sf_failure *failure)
{
    const char *const *fields = settings->required_fields;
    char *text;
    int rc = sf_row_requirement_make(fields, settings->required_field_count, &text, failure);
    if (rc < 0)
        return rc;
    if (!sf_strings_adopt(&draft->owned, text))
        return sf_fail_memory(failure);
    dataset->requirement = dataset->row_requirement = text;

    rc = sf_requirement_make(fields, settings->required_field_count, &text, failure);
    if (rc == 0) {
        dataset->requirement = text;
        return sf_strings_adopt(&draft->owned, text) ? 0 : sf_fail_memory(failure);
    }
    return rc == SF_CAUSE_SETTING && !sf_settings_name_tars(settings) ? 0 : rc;
}

static int set_filters(sf_draft *draft, const char *text, sf_dataset_spec *dataset,
                       sf_failure *failure)
{
    sf_filter *filter;
    int rc = sf_filter_parse(text, &filter, failure);
    if (rc < 0)
        return rc;
    char *canonical = strdup(sf_filter_text(filter));
    sf_filter_free(filter);
    dataset->filters = canonical;
    return sf_strings_adopt(&draft->owned, canonical) ? 0 : sf_fail_memory(failure);
}

static int set_buckets(sf_draft *draft, const char *text, sf_dataset_spec *dataset,
                       sf_failure *failure)
{
    sf_bucket_rule rule = {0};
    dataset->buckets = text ? text : "";
    if (*dataset->buckets && sf_bucket_rule_parse(text, &rule, failure) < 0)
        return SF_CAUSE_SETTING;
    if (dataset > draft->datasets && rule.count != draft->stream.order.buckets)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the datasets of a mix need equally many buckets");
    draft->stream.order.buckets = rule.count;
    return 0;
}

static int add_dataset(sf_draft *draft, const sf_settings *settings, const sf_access *access,
                       sf_failure *failure)
{
    sf_dataset_spec *dataset = &draft->datasets[draft->stream.dataset_count++];
    *dataset = (sf_dataset_spec){.access = *access,
                                 .first_shard = (uint32_t)draft->shards.locations.count};
    dataset->access.headers = settings->headers;
    dataset->access.header_count = (uint32_t)settings->header_count;
    dataset->with_ids = settings->with_ids;
    sf_container container;
    int rc = sf_container_parse(settings->format, &container, failure);
    dataset->container = container;
    if (rc == 0)
        rc = set_buckets(draft, settings->buckets, dataset, failure);
    /* An index does not have the samples' buckets, so it would save nothing. */
    const sf_dataset_origin origin = {settings->urls, settings->url_count,
                                      draft->stream.order.buckets ? NULL : settings->index,
                                      settings->config, settings->split};
    if (rc == 0)
        rc = set_filters(draft, settings->filters, dataset, failure);
    if (rc == 0)
        rc = sf_resolve_dataset(draft, &origin, dataset, failure);
    if (rc == 0)
        rc = require_fields(draft, settings, dataset, failure);
    return rc < 0 ? rc : select_fields(draft, settings, dataset, failure);
}

static int add_datasets(sf_draft *draft, const sf_settings *settings, sf_failure *failure)
{
    sf_access access = {
        .stall_timeout_ms = or_default(settings->stall_timeout_ms, SF_DEFAULT_STALL_TIMEOUT_MS),
        .retry_timeout_ms = or_default(settings->retry_timeout_ms, SF_DEFAULT_RETRY_TIMEOUT_MS),
    };
    sf_access_read_environment(&access);
    size_t count = sf_max(settings->mix_count, 1);
    if (sf_check_range("the number of datasets in a mix", count, 1, SF_MAX_SOURCES, failure))
        return SF_CAUSE_SETTING;
    sf_settings *each = sf_draft_allocate(draft, count, sizeof *each);
    draft->stream.datasets = draft->datasets =
        sf_draft_allocate(draft, count, sizeof *draft->datasets);
    if (!each || !draft->datasets)
        return sf_fail_memory(failure);
    int rc = make_absolute(&access.ca_file, &draft->owned, failure);
    if (rc == 0)
        rc = make_absolute(&access.ca_folder, &draft->owned, failure);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        each[i] = *settings;
        rc = settings->mix_count ? sf_settings_read(settings->mix[i], &each[i], failure) : 0;
        if (!each[i].buckets)
            each[i].buckets = settings->buckets;
        if (rc == 0)
            rc = add_dataset(draft, &each[i], &access, failure);
    }
    draft->stream.locations = (const char *const *)draft->shards.locations.items;
    draft->stream.hints = draft->shards.hints;
    draft->stream.shards = (uint32_t)draft->shards.locations.count;
    return rc < 0 ? rc : sf_draft_sources(draft, settings, each, failure);
}

void sf_settings_choose_order(sf_order_settings *order, uint32_t version, uint32_t lanes)
{
    order->version = or_default(version, SF_DEFAULT_ORDER);
    order->lanes = or_default(lanes, SF_DEFAULT_LANES);
    order->auto_lanes = order->version >= 2 && !lanes;
}

int sf_settings_encode(const sf_settings *settings, sf_token_settings tokens, sf_resolver *resolver,
                       sf_open_request *open, sf_failure *failure)
{
    sf_draft draft = {
        .stream.order = {.seed = settings->seed,
                         .piece_bytes = settings->piece_bytes,
                         .epoch_size = settings->epoch_size,
                         .mode = settings->shuffle,
                         .token_length = tokens.length,
                         .token_key = tokens.key},
        .stream.memory_bytes = settings->memory_bytes,
        .stream.cache_bytes = settings->cache_bytes,
        .stream.skips_damage = settings->on_error == SF_ON_ERROR_SKIP,
        .resolver = resolver,
        .key_commands.aws = settings->aws_key_command ? settings->aws_key_command
                                                      : SF_FIRST_SET("SHARDFEED_AWS_KEY_COMMAND"),
        .key_commands.library =
            settings->key_command ? settings->key_command : SF_FIRST_SET("SHARDFEED_KEY_COMMAND"),
    };
    sf_settings_choose_order(&draft.stream.order, (uint32_t)settings->order, settings->lanes);
    int rc = make_feed_spec(settings, &draft.feed, failure);
    if (rc == 0)
        rc = sf_check_range("on_error", settings->on_error, 0, SF_ON_ERROR_SKIP, failure);
    if (rc == 0 && settings->order)
        rc = sf_check_range("order", settings->order, 1, SF_LATEST_ORDER, failure);
    if (rc == 0)
        rc = find_cache_folder(&draft, failure);
    if (rc == 0 && settings->cache_bytes && !*draft.stream.cache_folder)
        rc = sf_fail(failure, SF_CAUSE_SETTING,
                     "cache_size needs a folder: set SHARDFEED_CACHE or HOME");
    if (rc == 0)
        rc = find_exchange_folder(&draft, failure);
    if (rc == 0)
        rc = add_datasets(&draft, settings, failure);
    if (rc == 0)
        rc = sf_open_request_encode(open, &draft.feed, &draft.stream, failure);
    sf_strings_free(&draft.owned);
    sf_shard_list_free(&draft.shards);
    return rc;
}

int sf_detect_rank(uint32_t *rank, uint32_t *world_size, sf_error *err)
{
    sf_failure failure;
    sf_ranks ranks;
    int rc = sf_ranks_from_environment(&ranks, &failure);
    if (rc == 0) {
        *rank = ranks.rank;
        *world_size = ranks.world_size;
    }
    return sf_report(rc, &failure, err);
}
