executable('bare_receive', 'bare_receive.c', dependencies: dependency('liburing'))
