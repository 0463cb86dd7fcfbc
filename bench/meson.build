executable('bare_receive', 'bare_receive.c', dependencies: dependency('liburing'))
executable('bare_curl', 'bare_curl.c', dependencies: [libraries['libcurl'], threads_dep])
