stand_ins = ['clock_gettime', 'getpid', 'getrandom', 'send']
stand_ins += ['sf_thread_pool_cancel', 'sf_thread_pool_drain', 'sf_thread_pool_submit', 'sf_thread_pool_try_cancel']
stand_ins += ['sf_addresses_route', 'sf_http_curl_start', 'sf_prefault_start']
simulation_dep = declare_dependency(
    link_whole: static_library(
        'simulation',
        files('corpus.c', 'job.c', 'network.c', 'origin.c', 'world.c'),
        dependencies: [support_dep, server_dep, tars_dep],
    ),
    dependencies: [support_dep, server_dep, tars_dep, scarcity_dep],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(stand_ins),
)
is_sanitized = get_option('b_sanitize') != 'none'
simulation = executable('test_simulation', 'test_simulation.c', dependencies: simulation_dep)
test('simulation', simulation, args: is_sanitized ? '100' : '500', timeout: 120, priority: 1)
machines = executable('test_machines', 'test_machines.c', dependencies: simulation_dep)
test('machines', machines, args: is_sanitized ? '10' : '100', timeout: 300, priority: 1)
executable('simulate_traffic', 'simulate_traffic.c', dependencies: simulation_dep)
