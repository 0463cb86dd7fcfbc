api_sources = files(
    'batch.c',
    'error.c',
    'feed.c',
    'image_settings.c',
    'images.c',
    'resume.c',
    'settings.c',
    'size.c',
    'sized_struct.c',
    'sources.c',
    'values.c',
)
api_uses = [client_dep, image_dep]

# The command and the Python extension link this, so they need no shared library.
api_lib = static_library('api', api_sources, dependencies: api_uses, kwargs: module_options)
api_dep = declare_dependency(link_with: api_lib, dependencies: api_uses)

if not get_option('python')
    shardfeed_lib = shared_library(
        'shardfeed',
        api_sources,
        c_args: '-DSF_BUILDING_SHARED',
        dependencies: api_uses,
        gnu_symbol_visibility: 'hidden',
        version: meson.project_version(),
        install: true,
    )
    shardfeed_dep = declare_dependency(link_with: shardfeed_lib, include_directories: '.')
    install_headers('shardfeed.h')
    import('pkgconfig').generate(
        name: 'shardfeed',
        description: 'Streams WebDataset, Parquet and JSON Lines into training',
        libraries: ['-L${libdir}', '-lshardfeed'],
        install_dir: get_option('libdir') / 'pkgconfig',
    )
endif
