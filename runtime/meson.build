subdir('image')

client_lib = static_library(
    'client',
    files(
        'client.c',
        'connection.c',
        'endpoint.c',
        'history.c',
        'launch.c',
        'machine.c',
        'memfd.c',
        'mend.c',
        'message.c',
        'meter.c',
        'neighbors.c',
        'place.c',
        'protocol.c',
        'ring.c',
        'sandbox.c',
        'sharing.c',
        'state.c',
        'unpack.c',
    ),
    dependencies: [io_formats_dep, sampler_dep],
    kwargs: module_options,
)
client_dep = declare_dependency(link_with: client_lib, dependencies: [io_formats_dep, sampler_dep])

server_lib = static_library(
    'server',
    files(
        'arena.c',
        'budget.c',
        'cache.c',
        'catalog.c',
        'dataset.c',
        'desk.c',
        'eviction.c',
        'feed.c',
        'gauges.c',
        'given_index.c',
        'inquiry.c',
        'lanes.c',
        'notices.c',
        'outbox.c',
        'overview.c',
        'part.c',
        'planner.c',
        'readahead.c',
        'server.c',
        'session.c',
        'store.c',
        'stream.c',
        'survey.c',
        'warmer.c',
    ),
    dependencies: [client_dep, io_dep, sampler_dep, threads_dep],
    kwargs: module_options,
)
server_dep = declare_dependency(
    link_with: server_lib,
    dependencies: [client_dep, io_dep, sampler_dep],
)
