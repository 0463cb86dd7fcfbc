/* For LD_PRELOAD: getaddrinfo() answers for names that end in ".test" from files, so that no
 * look-up leaves the machine. $NAMES/NAME has addresses between spaces, or the word "fail" for a
 * server that is down, or "hang". */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int look_up(const char *name, const char *service, const struct addrinfo *req,
                    struct addrinfo **pai);

static void read_answer(const char *name, char *answer, int room)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("NAMES"), name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(answer, room, file))
        *answer = 0;
    if (file)
        fclose(file);
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    look_up *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || !strstr(name, ".test") || (req && req->ai_flags & AI_NUMERICHOST))
        return real(name, service, req, pai);
    char answer[256];
    read_answer(name, answer, sizeof answer);
    for (int waits = 0; waits < 6000 && strcmp(answer, "hang") == 0; waits++) {
        usleep(10000);
        read_answer(name, answer, sizeof answer);
    }
    if (*answer < '0' || *answer > '9')
        return *answer ? EAI_AGAIN : EAI_NONAME;
    char *rest = answer;
    for (const char *address; (address = strsep(&rest, " ")); pai = &(*pai)->ai_next) {
        if (real(address, service, req, pai) != 0)
            abort();
    }
    return 0;
}
