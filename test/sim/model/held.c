/* Holds a block's remote stores back, and lands them late and shuffled. A fence only seals the stores before
 * it, so that they land first; a quiet lands them. Like the standard, and unlike a GPU, this does not even
 * keep two unfenced stores to one word of data in order. */
#include "test/sim/model/machine.h"

/* Lands `count` stores at random, of the fenced ones while there are any. */
static void land(model_held *held, size_t count)
{
    for (; count > 0; count--) {
        size_t hole = draw(&model_me->self.random, held->fenced ? held->fenced : held->count);
        model_land(held->stores[hole]);
        if (held->fenced) {
            held->stores[hole] = held->stores[--held->fenced];
            hole = held->fenced;
        }
        held->stores[hole] = held->stores[--held->count];
    }
}

static model_held *take(void)
{
    pthread_mutex_lock(&model_me->block->held.lock);
    return &model_me->block->held;
}

static void give(model_held *held)
{
    pthread_mutex_unlock(&held->lock);
}

/* A flag must not go backwards, or a test whose fences are off would hang before it saw stale data. */
static bool overwrite(model_held *held, model_store store)
{
    for (size_t i = held->fenced; i < held->count; i++)
        if (held->stores[i].at == store.at && held->stores[i].bytes == store.bytes) {
            held->stores[i] = store;
            return true;
        }
    return false;
}

void model_held_add(const model_store *stores, unsigned count)
{
    model_held *held = take();
    const bool was_empty = held->count == 0;
    if (held->count + count > MODEL_HELD_STORES)
        land(held, held->count / 2);
    if (count > 1 || !stores->flag || !overwrite(held, *stores))
        for (unsigned i = 0; i < count; i++)
            held->stores[held->count++] = stores[i];
    give(held);
    /* This thread may go on to a group sync, and leave the landing to one that is asleep in fs_pause. */
    if (was_empty)
        model_wake(&model_me->job->wake_words[model_me->self.state.pe]);
}

void model_held_seal(void)
{
    model_held *held = take();
    if (held->count > held->fenced)
        land(held, held->fenced);
    held->fenced = held->count;
    give(held);
}

void model_held_land_fenced(void)
{
    model_held *held = take();
    land(held, held->fenced);
    give(held);
}

void model_held_land_all(void)
{
    model_held *held = take();
    land(held, held->count);
    give(held);
}

bool model_held_land_some(void)
{
    model_held *held = take();
    if (held->count > 0)
        land(held, 1 + draw(&model_me->self.random, held->count));
    const bool more = held->count > 0;
    give(held);
    return more;
}
