#include "runtime/server/lanes/shared_targets.h"

#include "io/cloud/sealed_targets.h"

enum {
    PATIENCE_MS = 2000,
    AWAITED_MS = 100,  /* a waiting request asks more often than this */
    STALE_MS = 60000,  /* a target that is older gives way to a peer's, which will last longer */
    MAX_UNSENT = 4096, /* while the channel is closed */
};

/* Returns NULL for a file that is no shard of a source, such as an index. */
static sf_mix_source *source_of(const sf_shared_targets *targets, const sf_shard *shard)
{
    for (sf_mix_source *own = targets->sources; own < targets->sources + targets->source_count;
         own++) {
        uintptr_t offset = (uintptr_t)shard - (uintptr_t)own->dataset->shard_files;
        if (offset < own->dataset->spec->shards * sizeof *shard)
            return own;
    }
    return NULL;
}

static void note_origin(sf_shared_targets *targets, const sf_shard *shard)
{
    sf_url url;
    if (shard->redirect.url && sf_url_split(shard->redirect.url, &url))
        targets->known_origin = sf_hash_text(url.origin);
}

static bool awaits(sf_target_sharing *sharing, const sf_shard *shard, uint64_t since_ms)
{
    sf_shared_targets *targets = SF_CONTAINER(sharing, sf_shared_targets, sharing);
    if (!targets->is_open || targets->is_unanswered || shard->redirect.received_ms ||
        shard->type.container != SF_CONTAINER_PARQUET)
        return false;
    const sf_mix_source *source = source_of(targets, shard);
    const sf_roster *roster = targets->roster;
    if (!source || !sf_roster_relies_on(
                       roster, (uint32_t)(sf_hash_text(shard->location) / 2 % roster->world_size)))
        return false;
    uint64_t now_ms = sf_now_ms();
    if (!sf_shared_targets_are_awaited(targets, now_ms))
        sf_wake(source->dataset->waker);
    targets->waited_ms = now_ms;
    targets->is_unanswered = now_ms >= since_ms + PATIENCE_MS;
    return !targets->is_unanswered;
}

static void found(sf_target_sharing *sharing, sf_shard *shard)
{
    sf_shared_targets *targets = SF_CONTAINER(sharing, sf_shared_targets, sharing);
    const sf_mix_source *source = source_of(targets, shard);
    if (!source)
        return;
    note_origin(targets, shard);
    if (targets->unsent_count == MAX_UNSENT ||
        !sf_vector_reserve(&targets->unsent, &targets->unsent_capacity, targets->unsent_count + 1,
                           sizeof *targets->unsent))
        return;
    targets->unsent[targets->unsent_count++] =
        (struct sf_unsent_target){source->number, (uint32_t)(shard - source->dataset->shard_files)};
    sf_wake(source->dataset->waker);
}

bool sf_shared_targets_open(sf_shared_targets *targets, sf_mix_source *sources,
                            uint32_t source_count, const sf_roster *roster)
{
    *targets = (sf_shared_targets){.sharing = {awaits, found},
                                   .sources = sources,
                                   .source_count = source_count,
                                   .roster = roster};
    bool has_any = false;
    for (uint32_t i = 0; sources->stream->shards <= SF_MAX_SHARED_TARGETS && i < source_count;
         i++) {
        sf_dataset *dataset = sources[i].dataset;
        if (!*dataset->spec->access.hub_endpoint || *dataset->spec->access.hub_offline)
            continue;
        has_any = true;
        dataset->tenant.targets = &targets->sharing;
        for (uint32_t n = 0; n < dataset->spec->shards; n++) {
            if (sf_shard_is_on_hub(&dataset->shard_files[n]))
                note_origin(targets, &dataset->shard_files[n]);
        }
    }
    return has_any;
}

void sf_shared_targets_close(sf_shared_targets *targets)
{
    free(targets->unsent);
}

void *sf_shared_targets_next(sf_shared_targets *targets, sf_table_message_item *item)
{
    uint8_t *sealed = NULL;
    while (!sealed && targets->unsent_count > 0) {
        struct sf_unsent_target own = targets->unsent[--targets->unsent_count];
        *item = (sf_table_message_item){
            .kind = SF_ITEM_TARGET, .source = own.source, .id.shard = own.shard};
        item->sealed = sealed = sf_target_seal(
            &targets->sources[own.source].dataset->shard_files[own.shard], &item->sealed_bytes);
    }
    return sealed;
}

void sf_shared_targets_receive(sf_shared_targets *targets, const sf_table_message_item *item)
{
    sf_dataset *dataset =
        item->source < targets->source_count ? targets->sources[item->source].dataset : NULL;
    if (!dataset || item->id.shard >= dataset->spec->shards)
        return;
    sf_shard *shard = &dataset->shard_files[item->id.shard];
    uint64_t now_ms = sf_now_ms();
    if (!shard->tenant->targets || !sf_shard_is_on_hub(shard) ||
        (shard->redirect.url && now_ms < shard->redirect.received_ms + STALE_MS))
        return;
    char *url = sf_target_unseal(shard, item->sealed, item->sealed_bytes, targets->known_origin);
    if (!url)
        return;
    free(shard->redirect.url);
    shard->redirect.url = url;
    /* Its age is unknown, so it does not count as fresh. */
    shard->redirect.received_ms = 1;
    targets->is_unanswered = false;
    targets->received++;
}

bool sf_shared_targets_are_awaited(const sf_shared_targets *targets, uint64_t now_ms)
{
    return targets->waited_ms && now_ms < targets->waited_ms + AWAITED_MS;
}
