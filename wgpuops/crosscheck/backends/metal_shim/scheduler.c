// Runs a grid on one CPU thread. The threads of a group are coroutines that give way at barriers and SIMD functions.
#define _XOPEN_SOURCE 700
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "scheduler.h"

enum { STACK_BYTES = 1 << 19, STACK_GUARD_BYTES = 1 << 16, MAX_THREADS = 1024 };
enum State { NEW, READY, AT_BARRIER, AT_SIMD_CALL, FINISHED };

struct Thread {
    ucontext_t context;
    char* stack;
    enum State state;
    unsigned site;
    char value[SHIM_LANE_BYTES];
};

// In the order of BUILTINS in metal_source.py.
enum {
    POSITION_IN_GRID, POSITION_IN_GROUP, GROUP_POSITION, THREADS_PER_GRID, THREADS_PER_GROUP, GROUPS_PER_GRID,
    INDEX_IN_GROUP, INDEX_IN_SIMD, SIMD_INDEX, THREADS_PER_SIMD, SIMDS_PER_GROUP, INDEX_IN_QUAD, QUAD_INDEX, BUILTINS
};
unsigned shim_builtins[BUILTINS][3];

static struct Thread threads[MAX_THREADS];
static struct shim_exchange exchanges[MAX_THREADS / SHIM_SIMD_WIDTH];
static ucontext_t scheduler;
static unsigned current;
static void (*entry)(void**);
static void** slots;

static void give_way(enum State state) {
    threads[current].state = state;
    swapcontext(&threads[current].context, &scheduler);
}

void shim_barrier(void) { give_way(AT_BARRIER); }

unsigned shim_lane(void) { return current % SHIM_SIMD_WIDTH; }

const struct shim_exchange* shim_meet(const void* value, unsigned size, unsigned site) {
    memcpy(threads[current].value, value, size);
    threads[current].site = site;
    give_way(AT_SIMD_CALL);
    return &exchanges[current / SHIM_SIMD_WIDTH];
}

static void set_builtins(void) {
    unsigned (*b)[3] = shim_builtins, rest = current;
    for (int axis = 0; axis < 3; axis++) {
        b[POSITION_IN_GROUP][axis] = rest % b[THREADS_PER_GROUP][axis];
        b[POSITION_IN_GRID][axis] = b[GROUP_POSITION][axis] * b[THREADS_PER_GROUP][axis] + b[POSITION_IN_GROUP][axis];
        rest /= b[THREADS_PER_GROUP][axis];
    }
    b[INDEX_IN_GROUP][0] = current;
    b[INDEX_IN_SIMD][0] = current % SHIM_SIMD_WIDTH;
    b[SIMD_INDEX][0] = current / SHIM_SIMD_WIDTH;
    b[INDEX_IN_QUAD][0] = current % 4;
    b[QUAD_INDEX][0] = current / 4;
}

static void run_thread(void) {
    set_builtins();
    entry(slots);
    threads[current].state = FINISHED;
}

static void resume(struct Thread* thread) {
    if (thread->state == NEW) {
        if (!thread->stack) {
            thread->stack = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
            if (thread->stack == MAP_FAILED) abort();
            mprotect(thread->stack, STACK_GUARD_BYTES, PROT_NONE);
        }
        getcontext(&thread->context);
        thread->context.uc_stack.ss_sp = thread->stack;
        thread->context.uc_stack.ss_size = STACK_BYTES;
        thread->context.uc_link = &scheduler;
        makecontext(&thread->context, run_thread, 0);
    }
    swapcontext(&scheduler, &thread->context);
}

// Where lanes have diverged, those at the earliest place in the source go first, so that they catch the others up.
static int release_simd_call(struct Thread* lanes, unsigned count, struct shim_exchange* exchange) {
    unsigned site = ~0u;
    for (unsigned i = 0; i < count; i++)
        if (lanes[i].state == AT_SIMD_CALL && lanes[i].site < site) site = lanes[i].site;
    exchange->active = 0;
    for (unsigned i = 0; i < count; i++) {
        if (lanes[i].state != AT_SIMD_CALL || lanes[i].site != site) continue;
        exchange->active |= 1u << i;
        memcpy(exchange->values[i], lanes[i].value, SHIM_LANE_BYTES);
        lanes[i].state = READY;
    }
    return exchange->active != 0;
}

static int release(unsigned count) {
    int released = 0;
    for (unsigned first = 0; first < count; first += SHIM_SIMD_WIDTH) {
        unsigned lanes = count - first < SHIM_SIMD_WIDTH ? count - first : SHIM_SIMD_WIDTH;
        released |= release_simd_call(threads + first, lanes, exchanges + first / SHIM_SIMD_WIDTH);
    }
    if (released) return 1;
    // A barrier does not wait for threads that have returned.
    for (unsigned i = 0; i < count; i++)
        if (threads[i].state == AT_BARRIER) threads[i].state = READY, released = 1;
    return released;
}

static void run_group(unsigned count, int cooperative) {
    if (!cooperative) {
        for (current = 0; current < count; current++) run_thread();
        return;
    }
    for (unsigned i = 0; i < count; i++) threads[i].state = NEW;
    do {
        for (current = 0; current < count; current++)
            if (threads[current].state <= READY) resume(&threads[current]);
    } while (release(count));
}

void shim_dispatch(void (*kernel)(void**), void** arguments, const unsigned* groups, const unsigned* size, int cooperative) {
    unsigned (*b)[3] = shim_builtins, *group = b[GROUP_POSITION], count = size[0] * size[1] * size[2];
    entry = kernel;
    slots = arguments;
    for (int axis = 0; axis < 3; axis++) {
        b[THREADS_PER_GROUP][axis] = size[axis];
        b[GROUPS_PER_GRID][axis] = groups[axis];
        b[THREADS_PER_GRID][axis] = groups[axis] * size[axis];
    }
    b[THREADS_PER_SIMD][0] = SHIM_SIMD_WIDTH;
    b[SIMDS_PER_GROUP][0] = (count + SHIM_SIMD_WIDTH - 1) / SHIM_SIMD_WIDTH;
    for (group[2] = 0; group[2] < groups[2]; group[2]++)
        for (group[1] = 0; group[1] < groups[1]; group[1]++)
            for (group[0] = 0; group[0] < groups[0]; group[0]++) run_group(count, cooperative);
}
