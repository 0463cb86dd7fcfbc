/* The input is a file of the exchange's folder, or a value in torch's store. */
#include "runtime/server/exchange/bundle.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_part rest = {data, bytes};
    sf_sender sender;
    sf_part message;
    for (sf_part list; sf_bundle_find(&rest, &sender, &list);) {
        while (sf_part_take(&list, &message))
            insist(message.data > data && message.data + message.bytes <= rest.data);
        insist(list.bytes == 0 && rest.data + rest.bytes == data + bytes);
    }
    /* A relay's answer is a list without a checksum. */
    for (rest = (sf_part){data, bytes}; sf_part_take(&rest, &message);)
        insist(message.data + message.bytes <= data + bytes);
    return 0;
}

void make_seeds(seed_taker *take)
{
    sf_part_buffer list = {0};
    sf_part_buffer bundles = {0};
    for (uint64_t writer = 0; writer < 3; writer++)
        insist(sf_part_buffer_add(&list, "table", 2 * writer + 1) &&
               sf_bundle_write(&bundles, (sf_sender){1, writer}, (sf_part){list.data, list.bytes}));
    take(list.data, list.bytes);
    take(bundles.data, bundles.bytes);
    sf_part_buffer_free(&list);
    sf_part_buffer_free(&bundles);
}
