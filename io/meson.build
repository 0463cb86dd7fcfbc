# What a client needs, free of libcurl and liburing.
io_formats_lib = static_library(
    'io_formats',
    files(
        'access.c',
        'failure.c',
        'fields.c',
        'json.c',
        'naming.c',
        'pattern.c',
        'reactor_kind.c',
        'scan.c',
        'tar.c',
        'url.c',
    ),
    dependencies: jansson_dep,
    kwargs: module_options,
)
io_formats_dep = declare_dependency(
    link_with: io_formats_lib,
    include_directories: root,
    dependencies: jansson_dep,
)

io_lib = static_library(
    'io',
    files(
        'attempt.c',
        'counts.c',
        'curl_driver.c',
        'disk.c',
        'file.c',
        'http_curl.c',
        'http_direct.c',
        'index_file.c',
        'index_table.c',
        'indexer.c',
        'load.c',
        'pool.c',
        'probe.c',
        'reactor.c',
        'reactor_epoll.c',
        'reactor_uring.c',
        'reply.c',
        'retry.c',
        'throttle.c',
    ),
    dependencies: [io_formats_dep, curl_dep, uring_dep, threads_dep, zlib_dep],
    kwargs: module_options,
)
io_dep = declare_dependency(link_with: io_lib, dependencies: [io_formats_dep, curl_dep])
