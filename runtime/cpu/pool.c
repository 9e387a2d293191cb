//===- pool.c - The worker threads that instances share -------------------===//

#define _GNU_SOURCE

#include "pool.h"

#include "../core/buffer.h"
#include "job.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct kiln_worker {
  /// Changes when `share` has new work, or is null to stop the worker.
  alignas(KILN_CACHE_LINE) kiln_event bell;
  _Atomic(kiln_share *) share;

  // Only teams use these, so they stay off the line that the worker spins on.
  alignas(KILN_CACHE_LINE) atomic_bool is_hired;
  _Atomic(struct kiln_worker *) next;
  pthread_t thread;
  bool is_ending;
} kiln_worker;

/// A team's job and its list of hired workers. A late worker may look at the
/// job after the team has gone, so the pool owns desks and lends them out.
typedef struct kiln_desk {
  struct kiln_desk *next;
  bool is_taken;
  int threads;
  kiln_job *job;
  kiln_worker *workers[];
} kiln_desk;

typedef struct kiln_pool {
  /// A forked child has none of the threads, so it leaves its parent's pool be
  /// and makes its own. (pthread_atfork would need the C start files.)
  pid_t process;
  int teams;
  kiln_desk *desks;
  _Atomic(kiln_worker *) workers; ///< Only ever appended to.
  atomic_int worker_count;
  /// How many more requests for a worker go unanswered, after a failure.
  atomic_int refusals;
} kiln_pool;

/// Failing to start a thread is too slow to repeat for every loop.
enum { REFUSALS_AFTER_FAILURE = 256 };

//===----------------------------------------------------------------------===//
// The pool
//===----------------------------------------------------------------------===//

static kiln_pool *shared_pool;

/// Guards `shared_pool` and changes to it. It holds its owner's process id, so
/// that a child can take over a lock that was held at the moment of the fork.
static _Atomic pid_t lock_owner;

static bool try_lock(pid_t process) {
  return atomic_exchange(&lock_owner, process) != process;
}

static void lock(pid_t process) {
  while (!try_lock(process))
    sched_yield();
}

static void unlock(void) { atomic_store(&lock_owner, 0); }

static void ring(kiln_worker *worker, kiln_share *share) {
  atomic_store_explicit(&worker->share, share, memory_order_release);
  atomic_fetch_add(&worker->bell.value, 1);
  kiln_event_wake(&worker->bell);
}

static void *work(void *argument) {
  kiln_worker *worker = argument;
  for (uint32_t rings = 0;;) {
    rings = kiln_event_wait(&worker->bell, rings, /*is_idle=*/true);
    kiln_share *share =
        atomic_load_explicit(&worker->share, memory_order_acquire);
    if (!share)
      return NULL;
    kiln_job_help(share);
  }
}

/// Starts a worker that is already hired, or returns null.
static kiln_worker *start_worker(void) {
  kiln_worker *worker = kiln_allocate_aligned(KILN_CACHE_LINE, sizeof *worker);
  if (!worker)
    return NULL;
  memset(worker, 0, sizeof *worker);
  atomic_init(&worker->is_hired, true);

  // Signals are for the program's own threads, except those of a fault.
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i)
    sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  int error = pthread_create(&worker->thread, NULL, work, worker);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (error) {
    free(worker);
    return NULL;
  }
  pthread_setname_np(worker->thread, "kiln-worker");
  return worker;
}

/// Adds a worker that is already hired, or returns null.
static kiln_worker *grow(kiln_pool *pool, int max_workers) {
  if (pool->worker_count >= max_workers)
    return NULL;
  if (pool->refusals > 0) {
    --pool->refusals;
    return NULL;
  }
  kiln_worker *worker = NULL;
  lock(pool->process);
  if (pool->worker_count < max_workers) {
    worker = start_worker();
    _Atomic(kiln_worker *) *last = &pool->workers;
    while (*last)
      last = &(*last)->next;
    *last = worker;
    pool->worker_count += worker != NULL;
    pool->refusals = worker ? 0 : REFUSALS_AFTER_FAILURE;
  }
  unlock();
  return worker;
}

/// Ends the workers that no call is using. They stay hired for ever.
static void end_idle_workers(kiln_pool *pool) {
  for (kiln_worker *worker = pool->workers; worker; worker = worker->next) {
    worker->is_ending = !atomic_exchange(&worker->is_hired, true);
    if (worker->is_ending)
      ring(worker, NULL);
  }
  for (kiln_worker *worker = pool->workers; worker; worker = worker->next)
    if (worker->is_ending)
      pthread_join(worker->thread, NULL);
}

static void destroy_pool(kiln_pool *pool) {
  end_idle_workers(pool);
  for (kiln_worker *worker = pool->workers, *next; worker; worker = next) {
    next = worker->next;
    free(worker);
  }
  for (kiln_desk *desk = pool->desks, *next; desk; desk = next) {
    next = desk->next;
    free(desk->job);
    free(desk);
  }
  free(pool);
}

/// No worker may outlive its code, even if an instance does. This also runs
/// when the program exits, perhaps with calls in progress or still to come, so
/// it frees nothing and does not wait for the lock.
__attribute__((destructor)) static void end_workers_at_unload(void) {
  pid_t process = getpid();
  if (!try_lock(process))
    return;
  if (shared_pool && shared_pool->process == process)
    end_idle_workers(shared_pool);
  unlock();
}

/// Finds or makes a free desk, or returns null. The lock is held.
static kiln_desk *find_desk(kiln_pool *pool, int threads) {
  for (kiln_desk *desk = pool->desks; desk; desk = desk->next)
    if (!desk->is_taken && desk->threads >= threads)
      return desk;
  kiln_desk *desk = malloc(sizeof *desk + threads * sizeof(kiln_worker *));
  kiln_job *job = kiln_job_create(threads);
  if (!desk || !job) {
    free(desk);
    free(job);
    return NULL;
  }
  *desk = (kiln_desk){.next = pool->desks, .threads = threads, .job = job};
  pool->desks = desk;
  return desk;
}

//===----------------------------------------------------------------------===//
// Teams
//===----------------------------------------------------------------------===//

void kiln_team_init(kiln_team *team, int threads, int cpus) {
  *team = (kiln_team){.threads = threads,
                      .max_workers = (threads > cpus ? threads : cpus) - 1};
}

/// Gives the team a desk in this process's pool, if there is memory for one.
static void join_pool(kiln_team *team) {
  pid_t process = getpid();
  bool is_member = team->pool && team->pool->process == process;
  if (is_member && team->desk)
    return;
  lock(process);
  if (!shared_pool || shared_pool->process != process) {
    shared_pool = calloc(1, sizeof *shared_pool);
    if (shared_pool)
      shared_pool->process = process;
  }
  team->pool = shared_pool;
  team->desk = NULL;
  if (team->pool) {
    team->pool->teams += !is_member;
    team->desk = find_desk(team->pool, team->threads);
  }
  if (team->desk)
    team->desk->is_taken = true;
  unlock();
}

void kiln_team_free(kiln_team *team) {
  kiln_pool *pool = team->pool;
  if (!pool || pool->process != getpid())
    return;
  lock(pool->process);
  if (team->desk)
    team->desk->is_taken = false;
  bool is_last = --pool->teams == 0;
  if (is_last)
    shared_pool = NULL;
  unlock();
  if (is_last)
    destroy_pool(pool);
}

/// Tries to bring the team up to `wanted` workers. Hiring in the pool's order
/// gives a lone instance the same workers, with their warm caches, every call.
static void hire(kiln_team *team, int wanted) {
  if (!team->is_in_call)
    join_pool(team);
  team->is_in_call = true;
  if (!team->desk)
    return;
  kiln_worker *worker = team->pool->workers;
  for (; worker && team->hired < wanted; worker = worker->next)
    if (!worker->is_hired && !atomic_exchange(&worker->is_hired, true))
      team->desk->workers[team->hired++] = worker;
  while (team->hired < wanted) {
    worker = grow(team->pool, team->max_workers);
    if (!worker)
      return;
    team->desk->workers[team->hired++] = worker;
  }
}

void kiln_team_dismiss(kiln_team *team) {
  for (int i = 0; i < team->hired; ++i)
    atomic_store_explicit(&team->desk->workers[i]->is_hired, false,
                          memory_order_release);
  team->hired = 0;
  team->is_in_call = false;
}

/// Returns how many workers will be asked to help with a loop.
static int gather(kiln_team *team, int64_t count, int64_t grain) {
  if (team->threads == 1 || count / 2 < grain)
    return 0;
  int64_t units = count / grain;
  int wanted = (units < team->threads ? (int)units : team->threads) - 1;
  if (team->hired < wanted)
    hire(team, wanted);
  return team->hired < wanted ? team->hired : wanted;
}

void kiln_team_run(kiln_team *team, kiln_abi_task task, const void *arguments,
                   int64_t count, int64_t grain) {
  grain = grain > 1 ? grain : 1;
  int helpers = gather(team, count, grain);
  if (helpers == 0) {
    if (count > 0)
      task(arguments, 0, count);
    return;
  }
  kiln_job *job = team->desk->job;
  kiln_job_start(job, task, arguments, count, grain, helpers + 1);
  for (int i = 0; i < helpers; ++i)
    ring(team->desk->workers[i], &job->shares[i + 1]);
  kiln_job_finish(job);
}
