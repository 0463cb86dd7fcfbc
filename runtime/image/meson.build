image_lib = static_library(
    'image',
    files(
        'crop.c',
        'decode_context.c',
        'decode_pool.c',
        'image_decoder.c',
        'jpeg.c',
        'png.c',
        'png_fast.c',
        'resample.c',
        'resample_avx2.c',
        'resample_neon.c',
        'webp.c',
    ),
    c_args: '-fno-math-errno',
    dependencies: [client_dep, threads_dep, image_libraries],
    kwargs: module_options,
)
image_dep = declare_dependency(
    link_with: image_lib,
    dependencies: [client_dep, threads_dep, image_libraries],
)
