project(
    'shardfeed',
    'c',
    version: '0.1.0',
    meson_version: '>=1.3',
    default_options: ['c_std=c11', 'warning_level=3', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
    '-D_GNU_SOURCE',
    '-DSF_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla'),
    language: 'c',
)

root = include_directories('.')
module_options = {'include_directories': root, 'gnu_symbol_visibility': 'hidden', 'pic': true}

threads_dep = dependency('threads')
jansson_dep = dependency('jansson', required: false)
assert(jansson_dep.found(), 'jansson is missing: install libjansson-dev and pkg-config')
server_libraries = []
foreach library : [
    ['libcurl', '>=7.68', 'libcurl4-openssl-dev'],
    ['liburing', '>=2.1', 'liburing-dev'],
    ['libzstd', '>=1.4', 'libzstd-dev'],
    ['libisal', '>=2.28', 'libisal-dev'],
    ['libarchive', '>=3.4', 'libarchive-dev'],
    ['liblzma', '>=5.0', 'liblzma-dev'],
    ['libcrypto', '>=1.1', 'libssl-dev'],
    ['expat', '>=2.2', 'libexpat1-dev'],
]
    found = dependency(library[0], version: library[1], required: false)
    assert(found.found(), '@0@ is missing: install @1@'.format(library[0], library[2]))
    server_libraries += found
endforeach

subdir('sampler')
subdir('io')
subdir('runtime')
subdir('bindings')
if get_option('tests')
    subdir('tests')
endif
if get_option('bench')
    subdir('bench')
endif
