/* Stands in for nvidia-cuda-mps-control. With -d it detaches and listens in CUDA_MPS_PIPE_DIRECTORY;
 * without, it passes on "quit". It notes each step in ./mps.log and the daemon's id in ./pid.mps.
 * FAKE_MPS=broken fails to start, and FAKE_MPS=unresponsive ignores both "quit" and SIGTERM. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "unset";
}

static FILE *append_to(const char *path)
{
    FILE *file = fopen(path, "a");
    if (!file)
        exit(1);
    return file;
}

static int start(int link, const struct sockaddr_un *address)
{
    bool unresponsive = !strcmp(setting("FAKE_MPS"), "unresponsive");
    if (!strcmp(setting("FAKE_MPS"), "broken") ||
        bind(link, (const struct sockaddr *)address, sizeof *address) || listen(link, 4))
        return 1;
    pid_t daemon = fork();
    if (daemon) {
        FILE *pid = append_to("pid.mps"), *log = append_to("mps.log");
        fprintf(pid, "%d\n", daemon);
        fprintf(log, "start %s %s\n", setting("CUDA_VISIBLE_DEVICES"),
                setting("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"));
        return fclose(pid) | fclose(log);
    }
    setsid();
    alarm(60); /* in case a test fails to end it */
    if (unresponsive) {
        signal(SIGTERM, SIG_IGN);
        pause();
    }
    accept(link, NULL, NULL);
    FILE *log = append_to("mps.log");
    fputs("quit\n", log);
    _exit(fclose(log));
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path, sizeof address.sun_path, "%s/control", setting("CUDA_MPS_PIPE_DIRECTORY"));
    int link = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (link < 0 || (size_t)length + strlen("_privileged") >= sizeof address.sun_path)
        return 1;
    if (argc > 1 && !strcmp(argv[1], "-d"))
        return start(link, &address);
    char command[16];
    if (!fgets(command, sizeof command, stdin) || strcmp(command, "quit\n") != 0 ||
        connect(link, (struct sockaddr *)&address, sizeof address))
        return 1;
    return read(link, command, 1) > 0; /* returns when the daemon has gone */
}
