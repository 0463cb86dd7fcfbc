python.extension_module(
    '_native',
    files(
        'ext/arena.c',
        'ext/columns.c',
        'ext/feed.c',
        'ext/feed_neighbors.c',
        'ext/feed_object.c',
        'ext/feed_position.c',
        'ext/feed_reports.c',
        'ext/images.c',
        'ext/module.c',
        'ext/search.c',
        'ext/selection.c',
        'ext/settings.c',
        'ext/text.c',
    ),
    dependencies: api_dep,
    limited_api: '3.10',
    # Python's tables of slots hold functions in data pointers, which ISO C does not allow.
    override_options: ['warning_level=2'],
    subdir: 'shardfeed',
    install: true,
)
install_subdir(
    'shardfeed',
    install_dir: python.get_install_dir(),
    exclude_directories: [
        '__pycache__',
        '_codecs/__pycache__',
        '_feed/__pycache__',
        '_image/__pycache__',
        '_integrations/__pycache__',
        '_pipeline/__pycache__',
        '_sources/__pycache__',
        '_workers/__pycache__',
    ],
)
