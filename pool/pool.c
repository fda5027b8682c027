// SPDX-License-Identifier: MIT
#include "pool/pool.h"

#include <fcntl.h>
#include <string.h>
#include <utlist.h>

#include "base/mountinfo.h"
#include "base/system.h"
#include "pool/quota.h"

#define START_TIMEOUT_MS 60000
/* A worker that spoke at most this long before the request needs no health check. */
#define FRESH_US 10000
#define TICK_MAX_MS 5000

static size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Schedules settle(), which makes all decisions, once per turn of the event loop. */
static void unsettle(struct pool *pool)
{
	event_active(pool->settle, EV_TIMEOUT, 0);
}

static void destroy(struct instance *instance, uint64_t *counter)
{
	struct pool *pool = instance->bucket->pool;

	if (instance->state == INSTANCE_DYING)
		return;
	pool->dying++;
	if (counter)
		(*counter)++;
	instance_kill(instance);
	bucket_recount(instance->bucket);
	unsettle(pool);
}

static void check(struct instance *instance,
		  void (*ask)(struct instance *instance, uint64_t timeout_ms))
{
	ask(instance, instance->bucket->pool->settings.health_ms);
	bucket_recount(instance->bucket);
}

static void vacate(struct instance *instance)
{
	if (instance->lease)
		instance->bucket->pool->handlers->vacated(take_ptr(&instance->lease));
}

void pool_cancel(struct acquire_request *acquire)
{
	struct pool *pool = acquire->bucket->pool;

	DL_DELETE(pool->queue, acquire);
	pool->queued--;
	acquire->bucket->waiting--;
	event_free(acquire->deadline);
	unsettle(pool);
}

static void refuse(struct acquire_request *acquire, const struct sbx_error *err)
{
	pool_cancel(acquire);
	acquire->failed(acquire, err);
}

static void start_failed(struct bucket *bucket, const struct sbx_error *err)
{
	struct acquire_request *acquire;

	bucket->paused = true;
	DL_FOREACH(bucket->pool->queue, acquire) {
		if (acquire->bucket == bucket) {
			refuse(acquire, err);
			return;
		}
	}
}

static void on_idle(struct instance *instance)
{
	struct bucket *bucket = instance->bucket;

	if (!instance->idle_since_us)
		instance->idle_since_us = instance->heard_us;
	vacate(instance);
	bucket->paused = false;
	bucket_recount(bucket);
	if (instance->stale || instance->spent)
		destroy(instance, &bucket->pool->counts.killed_idle);
	unsettle(bucket->pool);
}

static void on_failed(struct instance *instance, const struct sbx_error *err)
{
	bool starting = instance->state == INSTANCE_STARTING;

	destroy(instance, &instance->bucket->pool->counts.killed_error);
	if (starting)
		start_failed(instance->bucket, err);
}

static void on_gone(struct instance *instance)
{
	struct bucket *bucket = instance->bucket;

	vacate(instance);
	DL_DELETE(bucket->instances, instance);
	instance_free(instance);
	bucket->pool->workers--;
	bucket->pool->dying--;
	bucket_recount(bucket);
	unsettle(bucket->pool);
}

static void on_event(struct instance *instance, struct message *message)
{
	if (instance->lease)
		instance->bucket->pool->handlers->event(instance->lease, message);
}

static void enrol(struct bucket *bucket, struct instance *instance)
{
	instance->bucket = bucket;
	DL_APPEND(bucket->instances, instance);
	bucket->pool->workers++;
	bucket_recount(bucket);
}

static int spawn(struct bucket *bucket, struct sbx_error *err)
{
	struct pool *pool = bucket->pool;
	struct instance *instance;
	int ret = instance_start(&pool->context, &bucket->config, START_TIMEOUT_MS, &instance, err);

	if (ret)
		return ret;
	enrol(bucket, instance);
	pool->counts.spawned++;
	return 0;
}

/* A worker copied the host's mounts at its start, and must not differ from a new worker. */
static void notice_host_mounts(struct pool *pool)
{
	struct pool_env *env = pool->context.env;
	struct bucket *bucket;
	struct instance *instance;

	if (!mountinfo_changed(pool->mounts_fd))
		return;
	env->backend->unprepare(env);
	env->backend->prepare(env);
	DL_FOREACH(pool->buckets, bucket) {
		DL_FOREACH(bucket->instances, instance) {
			instance->stale = true;
			if (instance->state == INSTANCE_IDLE)
				destroy(instance, &pool->counts.killed_idle);
		}
	}
}

/* The worker that has been idle longest, among USER's or, for NULL, everyone's. */
static struct instance *coldest(const struct pool *pool, const struct identity *user)
{
	struct instance *instance, *best = NULL;
	const struct bucket *bucket;

	DL_FOREACH(pool->buckets, bucket)
		DL_FOREACH(bucket->instances, instance)
			if (instance->state == INSTANCE_IDLE && !bucket->waiting &&
			    (!user || user->uid == bucket->config.identity.uid) &&
			    (!best || instance->idle_since_us < best->idle_since_us))
				best = instance;
	return best;
}

static void grant(struct acquire_request *acquire, struct instance *instance)
{
	pool_cancel(acquire);
	if (instance) {
		instance->bucket->pool->counts.reused += instance->uses++ > 0;
		instance->state = INSTANCE_LEASED;
		instance->idle_since_us = 0;
		bucket_recount(instance->bucket);
	}
	acquire->granted(acquire, instance);
}

/* How many earlier requests wait for the same bucket's workers. */
static size_t ahead_of(const struct acquire_request *acquire)
{
	const struct acquire_request *other = acquire->bucket->pool->queue;
	size_t count = 0;

	for (; other != acquire; other = other->next)
		count += other->bucket == acquire->bucket && !other->warm;
	return count;
}

/* STARVED counts the requests that wait because the pool is at max_workers. */
static void serve_lease(struct acquire_request *acquire, size_t *starved)
{
	struct bucket *bucket = acquire->bucket;
	struct pool *pool = bucket->pool;
	struct instance *instance;
	struct sbx_error err;

	while ((instance = bucket_warmest(bucket)) && instance_has_changed(instance))
		destroy(instance, &pool->counts.killed_idle);
	if (instance && (instance->heard_us >= acquire->made_us ||
			 acquire->made_us - instance->heard_us < FRESH_US)) {
		grant(acquire, instance);
		return;
	}
	if (ahead_of(acquire) < bucket_coming(bucket))
		return;
	if (instance) {
		check(instance, instance_ping);
	} else if (bucket_has_overlay(bucket) && bucket->instances) {
		return;
	} else if (quota_has_all_workers(pool, bucket->config.identity.uid)) {
		instance = pool->dying ? NULL : coldest(pool, &bucket->config.identity);
		if (instance)
			destroy(instance, &pool->counts.killed_idle);
	} else if (pool->workers >= pool->settings.max_workers) {
		instance = ++*starved > pool->dying ? coldest(pool, NULL) : NULL;
		if (instance)
			destroy(instance, &pool->counts.killed_idle);
	} else if (spawn(bucket, &err)) {
		refuse(acquire, &err);
	}
}

static void refill(struct bucket *bucket)
{
	struct pool *pool = bucket->pool;
	size_t least = bucket->warm_target > pool->settings.min_warm ? bucket->warm_target
								     : pool->settings.min_warm;
	struct sbx_error err;

	if (bucket_has_overlay(bucket))
		least = bucket->waiting && !bucket->instances;
	/* Leased workers count, since they come back, unless a client waits for idle ones. */
	while (!bucket->paused && pool->workers < pool->settings.max_workers &&
	       bucket_spare(bucket) + (bucket->waiting ? 0 : bucket->counts[INSTANCE_LEASED]) <
		       least &&
	       !quota_has_all_workers(pool, bucket->config.identity.uid))
		if (spawn(bucket, &err))
			start_failed(bucket, &err);
}

static void settle(int fd, short what, void *context)
{
	struct pool *pool = context;
	struct bucket *bucket, *next_bucket;
	struct acquire_request *acquire, *next;
	size_t starved = 0, leased = 0;

	notice_host_mounts(pool);
	DL_FOREACH_SAFE(pool->queue, acquire, next)
		if (!acquire->warm)
			serve_lease(acquire, &starved);
	DL_FOREACH_SAFE(pool->buckets, bucket, next_bucket) {
		if (bucket_holds_ports(bucket) && !bucket->waiting && bucket_warmest(bucket))
			destroy(bucket_warmest(bucket), &pool->counts.killed_idle);
		if (!starved && !pool->stopping && !bucket_holds_ports(bucket))
			refill(bucket);
		leased += bucket->counts[INSTANCE_LEASED];
		if (!bucket->instances && !bucket->waiting) {
			DL_DELETE(pool->buckets, bucket);
			bucket_free(bucket);
		}
	}
	DL_FOREACH_SAFE(pool->queue, acquire, next)
		if (acquire->warm && !bucket_coming(acquire->bucket))
			grant(acquire, NULL);
	if (pool->stopping && pool->workers == leased)
		pool->handlers->stopped(pool->owner);
}

static void reap(struct bucket *bucket, uint64_t now_us)
{
	struct pool *pool = bucket->pool;
	struct instance *instance;

	DL_FOREACH(bucket->instances, instance) {
		if (instance->state != INSTANCE_IDLE ||
		    bucket_spare(bucket) <=
			    (bucket_has_overlay(bucket) ? 0 : pool->settings.min_warm) ||
		    now_us - instance->idle_since_us < pool->settings.idle_ms * 1000)
			continue;
		destroy(instance, &pool->counts.killed_idle);
		bucket->warm_target = min_size(bucket->warm_target, bucket_spare(bucket));
	}
}

static void on_tick(int fd, short what, void *context)
{
	struct pool *pool = context;
	struct bucket *bucket;

	DL_FOREACH(pool->buckets, bucket)
		reap(bucket, clock_now_us());
	unsettle(pool);
}

int pool_init(struct pool *pool, const struct instance_context *context,
	      const struct pool_settings *settings, const struct pool_handlers *handlers,
	      void *owner, struct sbx_error *err)
{
	static const struct instance_handlers instance_handlers = { on_idle, on_failed, on_gone,
								    on_event };
	struct timeval tick = clock_interval(min_size(settings->idle_ms / 2 + 1, TICK_MAX_MS));

	*pool = (struct pool){
		.context = *context, .settings = *settings, .handlers = handlers, .owner = owner
	};
	pool->context.handlers = &instance_handlers;
	pool->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	if (pool->mounts_fd < 0)
		return error_system(err, errno, "cannot open /proc/self/mountinfo");
	pool->settle = evtimer_new(context->loop, settle, pool);
	pool->tick = event_new(context->loop, -1, EV_PERSIST, on_tick, pool);
	return pool->settle && pool->tick && !evtimer_add(pool->tick, &tick) ? 0
									     : error_memory(err);
}

void pool_stop(struct pool *pool)
{
	struct bucket *bucket;
	struct instance *instance;
	struct sbx_error err;

	pool->stopping = true;
	error_set(&err, SBX_ERR_UNAVAILABLE, "the agent is shutting down");
	while (pool->queue)
		refuse(pool->queue, &err);
	DL_FOREACH(pool->buckets, bucket)
		DL_FOREACH(bucket->instances, instance)
			if (instance->state != INSTANCE_LEASED)
				destroy(instance, NULL);
	unsettle(pool);
}

void pool_done(struct pool *pool)
{
	struct bucket *bucket, *next_bucket;
	struct instance *instance, *next;

	DL_FOREACH_SAFE(pool->buckets, bucket, next_bucket) {
		DL_FOREACH_SAFE(bucket->instances, instance, next)
			instance_leave(instance);
		bucket_free(bucket);
	}
	if (pool->settle)
		event_free(pool->settle);
	if (pool->tick)
		event_free(pool->tick);
	close_fd(&pool->mounts_fd);
}

struct bucket *pool_find(struct pool *pool, const struct identity *identity, const char *key)
{
	struct bucket *bucket;

	DL_FOREACH(pool->buckets, bucket)
		if (*key && !strcmp(bucket->key, key) &&
		    identity_equal(&bucket->config.identity, identity))
			break;
	return bucket;
}

struct bucket *pool_add(struct pool *pool, const struct identity *identity, const char *key,
			const char *policy, const char *workspace, struct spec *spec)
{
	struct bucket *bucket = bucket_new(identity, key, policy, workspace, spec);

	if (!bucket)
		return NULL;
	bucket->pool = pool;
	DL_PREPEND(pool->buckets, bucket);
	unsettle(pool);
	return bucket;
}

struct instance *pool_adopt(struct pool *pool, struct state_file *entry, bool *alive)
{
	struct bucket *bucket =
		pool_add(pool, &entry->identity, "", entry->policy, entry->workspace, entry->spec);
	struct instance *instance =
		bucket ? instance_adopt(&pool->context, &bucket->config, entry, alive) : NULL;

	if (instance)
		enrol(bucket, instance);
	return instance;
}

static void on_deadline(int fd, short what, void *context)
{
	struct acquire_request *acquire = context;
	const struct pool *pool = acquire->bucket->pool;
	struct sbx_error err;

	error_set(&err, SBX_ERR_TIMEOUT, "no sandbox got ready in time");
	if (quota_has_all_workers(pool, acquire->bucket->config.identity.uid))
		error_hint(
			&err,
			"you have all the workers that pool.max_user_workers allows: see `sbxctl ps`");
	else if (pool->workers >= pool->settings.max_workers)
		error_hint(&err,
			   "all %zu workers are in use: see `sbxctl ps`, or raise pool.max_workers",
			   pool->workers);
	refuse(acquire, &err);
}

int pool_acquire(struct acquire_request *acquire, uint64_t timeout_ms, struct sbx_error *err)
{
	struct timeval timeout = clock_interval(timeout_ms);
	struct bucket *bucket = acquire->bucket;
	struct pool *pool = bucket->pool;

	if (pool->stopping)
		return error_set(err, SBX_ERR_UNAVAILABLE, "the agent is shutting down");
	if (acquire->warm && bucket_holds_ports(bucket))
		return error_set(
			err, SBX_ERR_INVALID,
			"a sandbox with net.listen cannot be kept warm: it would hold its ports");
	if (pool->queued >= pool->settings.max_queue)
		return error_set(err, SBX_ERR_LIMIT,
				 "%zu requests already wait for a sandbox (pool.max_queue)",
				 pool->queued);
	if (quota_admit_request(pool, bucket->config.identity.uid, err))
		return -EAGAIN;
	acquire->deadline = evtimer_new(pool->context.loop, on_deadline, acquire);
	if (!acquire->deadline)
		return error_memory(err);
	evtimer_add(acquire->deadline, &timeout);
	acquire->made_us = clock_now_us();
	if (acquire->warm) {
		size_t target = min_size(acquire->warm, pool->settings.max_idle);

		bucket->warm_target = target > bucket->warm_target ? target : bucket->warm_target;
		bucket->paused = false;
	}
	DL_APPEND(pool->queue, acquire);
	pool->queued++;
	bucket->waiting++;
	unsettle(pool);
	return 0;
}

static bool can_serve_again(const struct bucket *bucket)
{
	return bucket->pool->context.env->backend->resets && !bucket_holds_ports(bucket) &&
	       !bucket_has_overlay(bucket);
}

void pool_release(struct instance *instance, enum release how)
{
	struct bucket *bucket = instance->bucket;
	struct pool *pool = bucket->pool;

	if (how == RELEASE_DIRTY)
		destroy(instance, &pool->counts.killed_error);
	else if (how == RELEASE_FINAL || pool->stopping || !can_serve_again(bucket))
		destroy(instance, NULL);
	else if (instance->uses >= pool->settings.max_uses)
		destroy(instance, &pool->counts.killed_max_uses);
	else if (instance->stale ||
		 bucket_spare(bucket) >= pool->settings.max_idle + bucket->waiting)
		destroy(instance, &pool->counts.killed_idle);
	else if (instance->state == INSTANCE_LEASED)
		check(instance, instance_reset);
}

size_t pool_drain(struct pool *pool, const struct identity *identity)
{
	struct bucket *bucket;
	struct instance *instance;
	size_t count = 0;

	DL_FOREACH(pool->buckets, bucket) {
		if (!identity_may_see(identity, bucket->config.identity.uid))
			continue;
		/* Nothing refills it until it is used again. */
		bucket->warm_target = 0;
		bucket->paused = true;
		DL_FOREACH(bucket->instances, instance) {
			if (instance->state == INSTANCE_LEASED || instance->state == INSTANCE_DYING)
				continue;
			destroy(instance, &pool->counts.killed_idle);
			count++;
		}
	}
	return count;
}

int pool_admit_spec(struct pool *pool, const struct identity *identity, const struct spec *spec,
		    struct sbx_error *err)
{
	if (quota_has_room(pool, identity->uid, spec))
		return 0;
	pool_drain(pool, identity);
	if (quota_has_room(pool, identity->uid, spec))
		return 0;
	return error_set(err, SBX_ERR_LIMIT,
			 "a user's running policies may take %u MiB of tables and %u MiB in all",
			 QUOTA_TABLES_MAX >> 20, QUOTA_SPECS_MAX >> 20);
}
