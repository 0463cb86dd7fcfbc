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
curl_dep = dependency('libcurl', version: '>=7.68', required: false)
uring_dep = dependency('liburing', version: '>=2.1', required: false)
jansson_dep = dependency('jansson', required: false)
zlib_dep = dependency('zlib', required: false)
assert(curl_dep.found(), 'libcurl is missing: install libcurl4-openssl-dev and pkg-config')
assert(uring_dep.found(), 'liburing is missing: install liburing-dev')
assert(jansson_dep.found(), 'jansson is missing: install libjansson-dev')
assert(zlib_dep.found(), 'zlib is missing: install zlib1g-dev')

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
