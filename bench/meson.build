executable('bare_receive', 'bare_receive.c', dependencies: uring_dep)
