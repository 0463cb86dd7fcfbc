assert(not get_option('python'), 'the C tests need the C library: use -Dpython=false')

libarchive_dep = dependency('libarchive')
support_dep = declare_dependency(dependencies: dependency('cmocka'), include_directories: root)
tars_dep = declare_dependency(
    link_with: static_library('tars', 'c/tars.c', dependencies: [support_dep, libarchive_dep]),
    dependencies: libarchive_dep,
)

allocators = ['asprintf', 'calloc', 'malloc', 'realloc', 'reallocarray', 'strdup', 'strndup', 'vasprintf']
scarcity_dep = declare_dependency(
    sources: files('c/scarcity.c'),
    link_args: '-Wl,--wrap=' + ',--wrap='.join(allocators),
)

neon_args = host_machine.cpu_family() == 'aarch64' ? [] : ['-DSF_NEON_HEADER="tests/c/neon.h"']
neon_dep = declare_dependency(sources: files('../runtime/image/resample_neon.c'), compile_args: neon_args)

served_dep = declare_dependency(sources: files('c/served.c'), dependencies: [shardfeed_dep, tars_dep])

# Each test links only the module that it is about.
modules = {
    'permutation': sampler_dep,
    'weave': sampler_dep,
    'slice': sampler_dep,
    'order': sampler_dep,
    'parquet_sizing': sampler_dep,
    'mixer': sampler_dep,
    'rounds': sampler_dep,
    'weights': sampler_dep,
    'naming': io_formats_dep,
    'fields': io_formats_dep,
    'tar': io_formats_dep,
    'value_reader': io_formats_dep,
    'scan': [io_formats_dep, tars_dep],
    'pattern': io_formats_dep,
    'url': io_formats_dep,
    'access': io_formats_dep,
    'glob': io_formats_dep,
    'adjacency': io_formats_dep,
    'codec': io_dep,
    'row_decoder': io_dep,
    'thread_pool': io_dep,
    'quota': io_dep,
    'write_credit': io_dep,
    'provider': io_dep,
    'index_table': io_dep,
    'reply': io_dep,
    'judge': io_dep,
    'transfer': io_dep,
    'throttle': io_dep,
    'retry': io_dep,
    'reactor': io_dep,
    'log': io_formats_dep,
    'arena': server_dep,
    'exchange_folder': server_dep,
    'exchange_store': [server_dep, threads_dep],
    'roster': server_dep,
    'table_store': server_dep,
    'straggler_wait': server_dep,
    'process_limits': client_dep,
    'wait_stats': client_dep,
    'protocol': server_dep,
    'state': client_dep,
    'ring': [client_dep, threads_dep],
    'image': [image_dep, neon_dep, scarcity_dep],
    'size': shardfeed_dep,
    'api': served_dep,
    'api_images': [served_dep, libraries['libjpeg']],
    'api_order': served_dep,
    'api_values': served_dep,
}

example = executable('trainer', '../examples/trainer.c', dependencies: shardfeed_dep)

foreach name, module : modules
    program = executable(f'test_@name@', f'c/test_@name@.c', dependencies: [support_dep, module])
    if name == 'reactor'
        foreach kind : ['epoll', 'io_uring']
            test(f'reactor_@kind@', program, env: {'SHARDFEED_IO': kind})
        endforeach
    elif name.startswith('api')
        paths = [command.full_path(), example.full_path()]
        test(name, program, args: paths, depends: [command, example], timeout: 120)
    else
        test(name, program, timeout: 120)
    endif
endforeach

subdir('fuzz')
subdir('simulation')

static_library(
    'header_alone',
    'c/header_alone.c',
    c_args: '-U_GNU_SOURCE',
    dependencies: shardfeed_dep.partial_dependency(includes: true),
)
test(
    'exports',
    find_program('c/check_exports.sh'),
    args: [find_program('nm').full_path(), shardfeed_lib, files('../bindings/c/shardfeed.h')],
)
