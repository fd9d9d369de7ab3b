/* The ring of examples/ring.cu on host memory, for machines with no GPU. Given a number, it forks that many
 * PEs itself and joins them by a unique id, for machines with no launcher. */
#include <limits.h>
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 100000 }; /* more than a page of any size */

static int pass_on(void)
{
    static uint64_t arrived;
    static long outbox[COUNT], sum;
    static char largest;
    const int me = shmem_my_pe(), n_pes = shmem_n_pes();
    long *inbox = shmem_calloc(COUNT, sizeof *inbox);
    int wrong = n_pes < 2;

    for (long i = 0; i < COUNT; i++)
        outbox[i] = me + i;
    shmem_long_put_signal(inbox, outbox, COUNT, &arrived, 1, SHMEM_SIGNAL_SET, (me + 1) % n_pes);
    shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, 1);
    for (long i = 0; i < COUNT; i++)
        wrong |= inbox[i] != (me + n_pes - 1) % n_pes + i;

    /* Which of these is the larger depends on whether char has a sign. */
    largest = me ? 1 : (char)-1;
    shmem_char_max_reduce(SHMEM_TEAM_WORLD, &largest, &largest, 1);
    wrong |= largest != (CHAR_MIN < 0 ? 1 : CHAR_MAX);

    shmem_long_atomic_add(&sum, 1, 0);
    shmem_barrier_all();
    wrong |= shmem_long_g(&sum, 0) != n_pes;

    printf("PE %d of %d: %s\n", me, n_pes, wrong ? "WRONG" : "right");
    shmem_finalize();
    return wrong;
}

/* A pipe carries the id, since a PE must not be forked from a process that listens for the others. */
static int fork_pes(int n_pes)
{
    shmemx_uniqueid_t id;
    int line[2], rank = n_pes - 1, status = 0;
    if (pipe(line))
        return 1;
    while (rank > 0 && fork() != 0)
        rank--;
    if (rank == 0 ? shmemx_get_uniqueid(&id) != 0 : read(line[0], &id, sizeof id) != sizeof id)
        return 1;
    for (int pe = 1; rank == 0 && pe < n_pes; pe++)
        if (write(line[1], &id, sizeof id) != sizeof id)
            return 1;
    int wrong = shmemx_init_uniqueid(&id, rank, n_pes) || pass_on();
    while (wait(&status) > 0)
        wrong |= status != 0;
    return wrong;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return fork_pes((int)strtol(argv[1], NULL, 10));
    shmem_init();
    return pass_on();
}
