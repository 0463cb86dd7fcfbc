image_lib = static_library(
    'image',
    files(
        'canvas.c',
        'crop.c',
        'filter.c',
        'filter_avx2.c',
        'filter_neon.c',
        'jpeg.c',
        'png.c',
        'studio.c',
        'webp.c',
    ),
    c_args: '-fno-math-errno',
    dependencies: [io_formats_dep, threads_dep, image_libraries],
    kwargs: module_options,
)
image_dep = declare_dependency(
    link_with: image_lib,
    dependencies: [io_formats_dep, threads_dep, image_libraries],
)
