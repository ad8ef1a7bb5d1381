"""What every compiled program shares: a pool of threads, and memory that is kept between calls.

A launch's trips are dealt out in runs, one to each thread, so that a thread meets the same rows
in scan after scan. One that finishes early helps with the others' runs. A trip's result never
depends on which thread made it.
"""

import ctypes
import os
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from refengine.codegen.c.compiler import compiled
from refengine.codegen.c.options import MOST_THREADS
from refengine.codegen.c.program import INTERFACE
from refengine.tiles.statements import Array

SOURCE = f"""\
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

typedef long long i64;
{INTERFACE}
enum {{ MOST = {MOST_THREADS}, DATA = {object.__basicsize__}, ITEMS = {tuple.__basicsize__} }};
"""
SOURCE += """
enum { KEPT_BYTES = 1 << 28, SPIN_NANOSECONDS = 300000 };
typedef struct { char *start; i64 bytes; } Memory;

static pthread_mutex_t one_call = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static Memory arena, srams, pointers;
static int started = 1, allowed; /* threads, counting the caller's */
static Task failed;

/* Passing a cache line between cores takes long, so what travels together shares one. */
static struct {
    _Alignas(64) atomic_llong launches; /* odd while one is open to helpers */
    void (*scan)(Task *);
    void **arrays;
    const i64 *sizes;
    char *srams;
    i64 sram, trips;
    int chunk, threads;
} job;
static struct { _Alignas(64) atomic_llong taken; atomic_int working; } runs[MOST];
static _Alignas(64) atomic_int sleeping, callers_core;

static char *grow(Memory *memory, i64 bytes) {
    if (!memory->start || bytes > memory->bytes) {
        free(memory->start);
        memory->bytes = bytes < KEPT_BYTES ? (bytes + bytes / 4) / 64 * 64 + 64 : bytes;
        memory->start = aligned_alloc(64, memory->bytes);
    }
    return memory->start;
}

static void trim(Memory *memory) {
    if (memory->bytes > KEPT_BYTES) free(memory->start), *memory = (Memory){0};
}

static void make_trips(Task *task) {
    task->fault.array = -1;
    job.scan(task);
    if ((task->again = task->fault.array < 0)) return;
    pthread_mutex_lock(&lock); /* report the earliest, as one thread would */
    if (failed.fault.array < 0 || task->first < failed.first) failed = *task;
    pthread_mutex_unlock(&lock);
}

static void work(int me) {
    Task task = {job.arrays, job.sizes, .sram = job.srams + me * job.sram};
    for (int n = 0; n < job.threads; n++) {
        int owner = (me + n) % job.threads;
        i64 start = job.trips * owner / job.threads, end = job.trips * (owner + 1) / job.threads;
        while (start + runs[owner].taken < end) {
            task.first = start + atomic_fetch_add(&runs[owner].taken, job.chunk);
            task.last = task.first + job.chunk < end ? task.first + job.chunk : end;
            if (task.first < end) make_trips(&task);
        }
    }
}

static i64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

#ifdef __linux__
/* On a busy machine a helper is often woken on its caller's core, where it is no help at all. */
static int core(void) { return sched_getcpu(); }
static void leave(int taken) {
    cpu_set_t all, others;
    if (taken < 0 || core() != taken || sched_getaffinity(0, sizeof all, &all)) return;
    others = all;
    CPU_CLR(taken, &others);
    if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof all, &all);
}
#else
static int core(void) { return -1; }
static void leave(int taken) {}
#endif

/* Waking takes longer than a small scan, so a helper watches for a moment before it sleeps. */
static void *help(void *number) {
    int me = (int)(size_t)number;
    for (i64 seen = 0;;) {
        for (i64 until = now() + SPIN_NANOSECONDS; job.launches == seen && now() < until;) {}
        if (job.launches == seen) {
            pthread_mutex_lock(&lock);
            for (sleeping++; job.launches == seen;) pthread_cond_wait(&wake, &lock);
            sleeping--;
            pthread_mutex_unlock(&lock);
        }
        leave(callers_core);
        if ((seen = job.launches) % 2 == 0) continue;
        runs[me].working = 1; /* from here on, the caller will wait for this thread */
        if (job.launches == seen && me < job.threads) work(me);
        runs[me].working = 0;
    }
    return 0;
}

static void start_helpers(int threads) {
    sigset_t all, old; /* signals are for Python's own thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    for (pthread_t thread; started < threads; started++) {
        if (pthread_create(&thread, 0, help, (void *)(size_t)started)) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &old, 0);
}

static int launch(void scan(Task *), void **arrays, const i64 *sizes,
                  i64 trips, i64 grain, i64 sram) {
    int threads = trips / grain < allowed ? trips / grain : allowed;
    if (!grow(&srams, (threads + !threads) * sram)) return 1;
    if (threads < 2) {
        Task task = {arrays, sizes, 0, trips, srams.start, {-1}};
        if (trips) scan(&task);
        failed = task;
        return failed.fault.array >= 0;
    }
    if (threads > started) start_helpers(threads);
    i64 chunk = trips / threads / 16 + grain;
    for (int n = 0; n < threads; n++)
        atomic_store_explicit(&runs[n].taken, 0, memory_order_relaxed);
    job.scan = scan, job.arrays = arrays, job.sizes = sizes, job.srams = srams.start;
    job.sram = sram, job.trips = trips, job.threads = threads;
    job.chunk = chunk < 1 << 30 ? chunk : 1 << 30;
    if (callers_core != core()) callers_core = core();
    job.launches++;
    if (sleeping) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&lock);
    }
    work(0);
    job.launches++;
    for (int n = 1, spins = 0; n < started; n++)
        while (runs[n].working) spins < 50000 ? spins++ : sched_yield();
    return failed.fault.array >= 0;
}

static char *reserve(i64 bytes) { return grow(&arena, bytes); }

/* A forked child has none of the helpers. */
static void before_fork(void) { pthread_mutex_lock(&one_call), pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock), pthread_mutex_unlock(&one_call); }
static void in_child(void) {
    for (int n = 0; n < MOST; n++) runs[n].working = 0;
    started = 1, sleeping = 0, wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    after_fork();
}
__attribute__((constructor)) static void on_load(void) {
    pthread_atfork(before_fork, after_fork, in_child);
}

/* The words are a program's run, the threads, a Python tuple of arrays, its length, and the sizes.
   The first field of a numpy array is where its data is. */
int call(i64 *words) {
    static const Engine engine = {reserve, launch};
    int (*run)(const Engine *, void **, const i64 *) = (void *)words[0];
    char **objects = (char **)(words[2] + ITEMS);
    pthread_mutex_lock(&one_call);
    allowed = words[1], failed.fault.array = -1;
    void **arrays = (void **)grow(&pointers, words[3] * sizeof *arrays);
    for (i64 n = 0; arrays && n < words[3]; n++) arrays[n] = *(void **)(objects[n] + DATA);
    int status = arrays ? run(&engine, arrays, words + 4) : 1;
    Fault fault = failed.fault;
    words[0] = fault.array, words[1] = fault.index, words[2] = fault.count;
    trim(&arena), trim(&srams);
    pthread_mutex_unlock(&one_call);
    return status;
}
"""


@cache
def entry() -> Callable[[int], int]:
    """The runtime's one function. Python's lock is let go while it runs."""
    function = compiled(SOURCE).call
    function.argtypes = [ctypes.c_void_p]
    return function


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(limit: int | None) -> int:
    """How many threads a call may use."""
    return min(int(limit or cores()), MOST_THREADS)


class Runner:
    """The ``run`` of some generated C, compiled and ready to call."""

    def __init__(self, source: str, flags: tuple[str, ...] = ()) -> None:
        self.library, self.call = compiled(source, flags), entry()
        self.address: Any = ctypes.cast(self.library.run, ctypes.c_void_p).value

    def __call__(
        self, arrays: tuple[Array, ...], sizes: Sequence[int], threads: int
    ) -> tuple[int, ...] | None:
        """Run, unchecked. After a bad index, give its launch, its array, itself and its limit."""
        words = array("q", [self.address, threads, id(arrays), len(arrays), *sizes])
        failed = self.call(words.buffer_info()[0])
        if failed and words[0] < 0:
            raise MemoryError("there is not enough memory for the program's tiles and buffers")
        return (failed - 1, *words[:3]) if failed else None
