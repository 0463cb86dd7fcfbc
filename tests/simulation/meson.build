stand_ins = ['clock_gettime', 'getpid', 'send', 'sf_thread_pool_cancel', 'sf_thread_pool_submit']
stand_ins += ['sf_http_curl_start', 'sf_prefault_start']
simulation = executable(
    'test_simulation',
    files('corpus.c', 'job.c', 'origin.c', 'test_simulation.c', 'world.c'),
    dependencies: [support_dep, server_dep, tars_dep, scarcity_dep],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(stand_ins),
)
seeds = get_option('b_sanitize') == 'none' ? '2000' : '200'
test('simulation', simulation, args: seeds, timeout: 120, priority: 1)
