seeds_dep = declare_dependency(compile_args: '-DSEED_FOLDER="@0@"'.format(meson.current_source_dir() / 'seeds'))
foreach name : ['bundle', 'filter', 'index', 'jsonl', 'parquet', 'parquet_runs', 'pattern', 'protocol', 'reply', 'state', 'tables', 'tar']
    uses = [support_dep, tars_dep, server_dep, seeds_dep]
    replay = executable(f'replay_@name@', f'@name@.c', 'replay.c', dependencies: [uses, scarcity_dep])
    test(f'fuzz_@name@', replay, args: meson.current_source_dir() / 'cases' / name, timeout: 120)
    if get_option('fuzz')
        executable(f'fuzz_@name@', f'@name@.c', dependencies: uses, link_args: '-fsanitize=fuzzer')
    endif
endforeach
