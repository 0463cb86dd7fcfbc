project(
    'shardfeed',
    ['c', 'cpp'],
    version: '0.1.0',
    meson_version: '>=1.3',
    default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=3', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
    '-D_GNU_SOURCE',
    '-DSF_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla'),
    language: 'c',
)
add_project_arguments('-Wshadow', language: 'cpp')

root = include_directories('.')
module_options = {'include_directories': root, 'gnu_symbol_visibility': 'hidden', 'pic': true}

threads_dep = dependency('threads')
libraries = {}
foreach library : [
    ['jansson', '>=2.10', 'libjansson-dev'],
    ['yaml-0.1', '>=0.2', 'libyaml-dev'],
    ['simdjson', '>=3.0', 'libsimdjson-dev'],
    ['inih', '>=48', 'libinih-dev'],
    ['libjpeg', '>=2.0', 'libjpeg-dev'],
    ['libpng', '>=1.6', 'libpng-dev'],
    ['libdeflate', '>=1.5', 'libdeflate-dev'],
    ['libwebpdemux', '>=0.6', 'libwebp-dev'],
    ['libwebp', '>=0.6', 'libwebp-dev'],
    ['libcurl', '>=7.68', 'libcurl4-openssl-dev'],
    ['liburing', '>=2.1', 'liburing-dev'],
    ['libzstd', '>=1.4', 'libzstd-dev'],
    ['libisal', '>=2.28', 'libisal-dev'],
    ['libarchive', '>=3.4', 'libarchive-dev'],
    ['liblzma', '>=5.0', 'liblzma-dev'],
    ['liblz4', '>=1.8', 'liblz4-dev'],
    ['snappy', '>=1.1', 'libsnappy-dev'],
    ['libbrotlidec', '>=1.0', 'libbrotli-dev'],
    ['libcrypto', '>=1.1', 'libssl-dev'],
    ['expat', '>=2.2', 'libexpat1-dev'],
]
    found = dependency(library[0], version: library[1], method: 'pkg-config', required: false)
    assert(found.found(), '@0@ is missing: install @1@ and pkg-config'.format(library[0], library[2]))
    libraries += {library[0]: found}
endforeach
assert(
    cc.has_function('jpeg_crop_scanline', dependencies: libraries['libjpeg']),
    'this libjpeg is not libjpeg-turbo: install libjpeg-dev',
)

# Debian's libbz2 has no pkg-config file.
bz2_dep = cc.find_library('bz2', has_headers: 'bzlib.h', required: false)
assert(bz2_dep.found(), 'libbz2 is missing: install libbz2-dev')

jansson_dep = libraries['jansson']
image_libraries = [cc.find_library('m')]
foreach name : ['libjpeg', 'libpng', 'libdeflate', 'libwebpdemux', 'libwebp']
    image_libraries += libraries[name]
endforeach
server_libraries = [bz2_dep, cc.find_library('m')]
foreach name : ['libcurl', 'liburing', 'libzstd', 'libisal', 'libarchive', 'liblzma', 'liblz4', 'snappy', 'libbrotlidec',
                'libcrypto', 'expat']
    server_libraries += libraries[name]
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
