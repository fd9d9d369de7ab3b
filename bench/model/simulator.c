/* Each PE is a coroutine, which runs until it must wait for a message or at its node's barrier. A wait
 * names its sender, so the order in which PEs run cannot change a time, and no queue of events is sorted.
 *
 * A message is timed as in LogGP. It holds the sender's link and the receiver's for bytes / rate, and the
 * switches between them are never congested. */
#include "simulator.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10, NOBODY = -1 };

typedef struct letter {
    model_message message;
    TAILQ_ENTRY(letter) link;
} letter;

typedef struct port {
    double out_us, in_us; /* when each direction is free */
} port;

typedef struct pe_state {
    double clock_us;
    port nvlink, nic;
    uint64_t sent;
    int awaited; /* the sender for which it has stopped */
    int met;     /* on a node's first PE: how many have arrived at the barrier */
    TAILQ_HEAD(, letter) mail;
    STAILQ_ENTRY(pe_state) ready;
    ucontext_t context;
} pe_state;

static struct {
    const model_machine *machine;
    void (*program)(const void *argument);
    const void *argument;
    pe_state *pes, *running;
    int finished;
    STAILQ_HEAD(, pe_state) ready;
    ucontext_t scheduler;
} job;

void model_fail(const char *complaint)
{
    fprintf(stderr, "model: %s\n", complaint);
    exit(1);
}

void *model_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        model_fail("Out of memory.");
    return memory;
}

const model_machine *model_here(void)
{
    return job.machine;
}

int model_pe(void)
{
    return (int)(job.running - job.pes);
}

double *model_clock(void)
{
    return &job.running->clock_us;
}

static void stop(void)
{
    swapcontext(&job.running->context, &job.scheduler);
}

static void wake(pe_state *pe)
{
    pe->awaited = NOBODY;
    STAILQ_INSERT_TAIL(&job.ready, pe, ready);
}

static bool is_near(int pe)
{
    return pe / job.machine->node_gpus == model_pe() / job.machine->node_gpus;
}

static port *port_to(int pe)
{
    return is_near(pe) ? &job.running->nvlink : &job.running->nic;
}

static double time_on_link(int pe, size_t bytes)
{
    return model_transfer_us((double)bytes, is_near(pe) ? job.machine->nvlink_GBps : job.machine->nic_GBps);
}

void model_post(int to, uint64_t tag, size_t bytes, double leaves_us)
{
    const double latency =
        is_near(to) ? job.machine->nvlink_us : model_latency_us(job.machine, model_pe(), to);
    letter *l = model_allocate(1, sizeof *l);
    leaves_us = fmax(leaves_us, port_to(to)->out_us);
    port_to(to)->out_us = leaves_us + time_on_link(to, bytes);
    l->message = (model_message){model_pe(), tag, bytes, leaves_us + latency};
    job.running->sent += !is_near(to);
    TAILQ_INSERT_TAIL(&job.pes[to].mail, l, link);
    if (job.pes[to].awaited == model_pe())
        wake(&job.pes[to]);
}

static letter *find(int from, uint32_t tag)
{
    letter *l = TAILQ_FIRST(&job.running->mail);
    while (l && (l->message.from != from || (uint32_t)l->message.tag != tag))
        l = TAILQ_NEXT(l, link);
    return l;
}

/* The receiver's link serves messages in the order in which they are awaited. */
model_message model_await(int from, uint32_t tag)
{
    letter *l;
    while (!(l = find(from, tag))) {
        job.running->awaited = from;
        stop();
    }
    const model_message message = l->message;
    TAILQ_REMOVE(&job.running->mail, l, link);
    free(l);
    port *in = port_to(from);
    in->in_us = fmax(in->in_us, message.arrival_us) + time_on_link(from, message.bytes);
    *model_clock() = fmax(*model_clock(), in->in_us);
    return message;
}

void model_meet(void)
{
    const int count = job.machine->node_gpus;
    pe_state *node = job.running - model_pe() % count;
    if (++node->met < count) {
        stop();
        return;
    }
    node->met = 0;
    for (int i = 0; i < count; i++)
        *model_clock() = fmax(*model_clock(), node[i].clock_us);
    for (int i = 0; i < count; i++) {
        node[i].clock_us = *model_clock();
        if (&node[i] != job.running)
            wake(&node[i]);
    }
}

static void live(void)
{
    job.program(job.argument);
    job.finished++;
}

static void prepare(pe_state *pe, char *stack)
{
    TAILQ_INIT(&pe->mail);
    getcontext(&pe->context);
    pe->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    pe->context.uc_link = &job.scheduler;
    makecontext(&pe->context, live, 0);
    wake(pe);
}

static void run_all(void)
{
    while ((job.running = STAILQ_FIRST(&job.ready))) {
        STAILQ_REMOVE_HEAD(&job.ready, ready);
        swapcontext(&job.scheduler, &job.running->context);
    }
}

model_outcome model_simulate(const model_machine *machine, void (*program)(const void *argument),
                             const void *argument)
{
    const size_t count = (size_t)machine->gpus;
    char *stacks = model_allocate(count, STACK_BYTES);
    model_outcome outcome = {0};
    job.machine = machine, job.program = program, job.argument = argument, job.finished = 0;
    job.pes = model_allocate(count, sizeof *job.pes);
    STAILQ_INIT(&job.ready);
    for (size_t pe = 0; pe < count; pe++)
        prepare(&job.pes[pe], stacks + pe * STACK_BYTES);
    run_all();
    for (const pe_state *pe = job.pes; pe < job.pes + count; pe++) {
        if (job.finished < machine->gpus || !TAILQ_EMPTY(&pe->mail))
            model_fail("The schedule deadlocks, or leaves a message unread.");
        outcome.us = fmax(outcome.us, pe->clock_us);
        outcome.most_sent = pe->sent > outcome.most_sent ? pe->sent : outcome.most_sent;
        outcome.sent_in_all += pe->sent;
    }
    free(job.pes), free(stacks);
    return outcome;
}
