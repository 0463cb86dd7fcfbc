sampler_lib = static_library(
    'sampler',
    files(
        'curriculum.c',
        'mixer.c',
        'order.c',
        'permutation.c',
        'rounds.c',
        'schedule.c',
        'shares.c',
        'sizing.c',
        'slice.c',
        'substitute.c',
        'tokens/fit.c',
        'tokens/weave.c',
        'weave.c',
        'weights.c',
    ),
    kwargs: module_options,
)
sampler_dep = declare_dependency(link_with: sampler_lib, include_directories: root)
