python.extension_module(
    '_native',
    files('columns.c', 'module.c'),
    dependencies: api_dep,
    limited_api: '3.10',
    # Python's tables of slots hold functions in data pointers, which ISO C does not allow.
    override_options: ['warning_level=2'],
    subdir: 'shardfeed',
    install: true,
)
python.install_sources(
    files(
        'shardfeed/__init__.py',
        'shardfeed/__main__.py',
        'shardfeed/_dataset.py',
        'shardfeed/_loader.py',
        'shardfeed/_native.pyi',
        'shardfeed/_ranks.py',
        'shardfeed/_settings.py',
        'shardfeed/py.typed',
    ),
    subdir: 'shardfeed',
)
