command = executable(
    'shardfeed',
    files(
        'bench.c',
        'cat.c',
        'flags.c',
        'ls.c',
        'main.c',
        'reading.c',
        'serve.c',
        'state_file.c',
    ),
    dependencies: [api_dep, server_dep, jansson_dep],
    install: true,
    install_dir: command_dir,
)
