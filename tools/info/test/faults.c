/* Preloaded to inject the fault that FAULT names:
 *   lossy    puts from PE 1 to PE 2 lack their last word
 *   slow     they are delayed
 *   stutter  PE 2 stands still most of the time, wherever it is
 * The last is by a timer, since on a busy machine another process would send its SIGSTOPs late. */

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

typedef void put_function(void *dest, const void *source, size_t bytes, int pe);
typedef void init_function(void);
put_function shmem_putmem_nbi;
init_function shmem_init;

static int is(const char *variable, const char *value)
{
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

void shmem_putmem_nbi(void *dest, const void *source, size_t bytes, int pe)
{
    put_function *real = (put_function *)dlsym(RTLD_NEXT, "shmem_putmem_nbi");
    const int is_bad = pe == 2 && is("PMIX_RANK", "1");
    if (is_bad && is("FAULT", "slow"))
        usleep(30000);
    real(dest, source, is_bad && is("FAULT", "lossy") ? bytes - 8 : bytes, pe);
}

static void stand_still(int signal)
{
    const int saved = errno;
    (void)signal;
    usleep(20000);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    errno = saved;
}

void shmem_init(void)
{
    ((init_function *)dlsym(RTLD_NEXT, "shmem_init"))();
    if (is("FAULT", "stutter") && is("PMIX_RANK", "2")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = stand_still, .sa_flags = SA_RESTART}, NULL);
        stand_still(0);
    }
}
