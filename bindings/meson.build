subdir('c')
if get_option('python')
    python = import('python').find_installation(pure: false)
    command_dir = python.get_install_dir() / 'shardfeed' / 'bin'
    subdir('python')
else
    command_dir = get_option('bindir')
endif
subdir('cli')
