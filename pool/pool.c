// SPDX-License-Identifier: MIT
#include "pool/pool.h"

#include <fcntl.h>
#include <string.h>
#include <utlist.h>

#include "base/system.h"
#include "pool/reserve.h"
#include "pool/share.h"

#define START_TIMEOUT_MS 60000
/* A worker that spoke since this long before the claim needs no health check. */
#define FRESH_US 10000
#define TICK_MAX_MS 5000

static size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* All decisions are made in settle(), once per turn of the loop, after whatever changed. */
static void unsettle(struct pool *pool)
{
	event_active(pool->settle, EV_TIMEOUT, 0);
}

static void destroy(struct member *member, uint64_t *counter)
{
	struct pool *pool = member->bucket->pool;

	if (member->state == MEMBER_DYING)
		return;
	pool->dying++;
	if (counter)
		(*counter)++;
	member_kill(member);
	bucket_recount(member->bucket);
	unsettle(pool);
}

static void check(struct member *member, void (*ask)(struct member *member, uint64_t timeout_ms))
{
	ask(member, member->bucket->pool->settings.health_ms);
	bucket_recount(member->bucket);
}

static void vacate(struct member *member)
{
	if (member->tenant)
		member->bucket->pool->handlers->vacated(take_ptr(&member->tenant));
}

void pool_cancel(struct claim *claim)
{
	struct pool *pool = claim->bucket->pool;

	DL_DELETE(pool->queue, claim);
	pool->queued--;
	claim->bucket->waiting--;
	event_free(claim->deadline);
	unsettle(pool);
}

static void refuse(struct claim *claim, const struct sbx_error *err)
{
	pool_cancel(claim);
	claim->failed(claim, err);
}

static void start_failed(struct bucket *bucket, const struct sbx_error *err)
{
	struct claim *claim;

	bucket->paused = true;
	DL_FOREACH(bucket->pool->queue, claim) {
		if (claim->bucket == bucket) {
			refuse(claim, err);
			return;
		}
	}
}

static void on_idle(struct member *member)
{
	struct bucket *bucket = member->bucket;

	if (!member->idle_since_us)
		member->idle_since_us = member->heard_us;
	vacate(member);
	bucket->paused = false;
	bucket_recount(bucket);
	if (member->stale || member->spent)
		destroy(member, &bucket->pool->counts.killed_idle);
	unsettle(bucket->pool);
}

static void on_failed(struct member *member, const struct sbx_error *err)
{
	bool starting = member->state == MEMBER_STARTING;

	destroy(member, &member->bucket->pool->counts.killed_error);
	if (starting)
		start_failed(member->bucket, err);
}

static void on_gone(struct member *member)
{
	struct bucket *bucket = member->bucket;

	vacate(member);
	DL_DELETE(bucket->members, member);
	member_free(member);
	bucket->pool->workers--;
	bucket->pool->dying--;
	bucket_recount(bucket);
	unsettle(bucket->pool);
}

static void on_news(struct member *member, struct message *message)
{
	if (member->tenant)
		member->bucket->pool->handlers->news(member->tenant, message);
}

static void enrol(struct bucket *bucket, struct member *member)
{
	member->bucket = bucket;
	DL_APPEND(bucket->members, member);
	bucket->pool->workers++;
	bucket_recount(bucket);
}

static int spawn(struct bucket *bucket, struct sbx_error *err)
{
	struct pool *pool = bucket->pool;
	struct member *member;
	int ret = member_start(&pool->context, &bucket->pedigree, START_TIMEOUT_MS, &member, err);

	if (ret)
		return ret;
	enrol(bucket, member);
	pool->counts.spawned++;
	return 0;
}

/* A worker's view was taken when it started, and must not differ from a cold one's. */
static void notice_host_mounts(struct pool *pool)
{
	struct bucket *bucket;
	struct member *member;

	if (!mounts_changed(pool->mounts_fd))
		return;
	reserve_renew(pool->context.site);
	DL_FOREACH(pool->buckets, bucket) {
		DL_FOREACH(bucket->members, member) {
			member->stale = true;
			if (member->state == MEMBER_IDLE)
				destroy(member, &pool->counts.killed_idle);
		}
	}
}

/* Of the user's, or for NULL of everyone's. */
static struct member *coldest(const struct pool *pool, const struct identity *user)
{
	struct member *member, *best = NULL;
	const struct bucket *bucket;

	DL_FOREACH(pool->buckets, bucket)
		DL_FOREACH(bucket->members, member)
			if (member->state == MEMBER_IDLE && !bucket->waiting &&
			    (!user || user->uid == bucket->pedigree.identity.uid) &&
			    (!best || member->idle_since_us < best->idle_since_us))
				best = member;
	return best;
}

static void grant(struct claim *claim, struct member *member)
{
	pool_cancel(claim);
	if (member) {
		member->bucket->pool->counts.reused += member->uses++ > 0;
		member->state = MEMBER_LEASED;
		member->idle_since_us = 0;
		bucket_recount(member->bucket);
	}
	claim->granted(claim, member);
}

/* How many earlier claims wait for the same bucket's workers. */
static size_t ahead_of(const struct claim *claim)
{
	const struct claim *other = claim->bucket->pool->queue;
	size_t count = 0;

	for (; other != claim; other = other->next)
		count += other->bucket == claim->bucket && !other->warm;
	return count;
}

/* STARVED counts the claims that wait for a place under the cap. */
static void serve_lease(struct claim *claim, size_t *starved)
{
	struct bucket *bucket = claim->bucket;
	struct pool *pool = bucket->pool;
	struct member *member;
	struct sbx_error err;

	while ((member = bucket_warmest(bucket)) && member_mounts_changed(member))
		destroy(member, &pool->counts.killed_idle);
	if (member &&
	    (member->heard_us >= claim->made_us || claim->made_us - member->heard_us < FRESH_US)) {
		grant(claim, member);
		return;
	}
	if (ahead_of(claim) < bucket_coming(bucket))
		return;
	if (member) {
		check(member, member_ping);
	} else if (bucket_has_overlay(bucket) && bucket->members) {
		return;
	} else if (share_has_all_workers(pool, bucket->pedigree.identity.uid)) {
		member = pool->dying ? NULL : coldest(pool, &bucket->pedigree.identity);
		if (member)
			destroy(member, &pool->counts.killed_idle);
	} else if (pool->workers >= pool->settings.max_workers) {
		member = ++*starved > pool->dying ? coldest(pool, NULL) : NULL;
		if (member)
			destroy(member, &pool->counts.killed_idle);
	} else if (spawn(bucket, &err)) {
		refuse(claim, &err);
	}
}

static void refill(struct bucket *bucket)
{
	struct pool *pool = bucket->pool;
	size_t least = bucket->warm_target > pool->settings.min_warm ? bucket->warm_target
								     : pool->settings.min_warm;
	struct sbx_error err;

	if (bucket_has_overlay(bucket))
		least = bucket->waiting && !bucket->members;
	/* Leased workers count, since they come back, but not while a client waits for idle ones.
	 */
	while (!bucket->paused && pool->workers < pool->settings.max_workers &&
	       bucket_spare(bucket) + (bucket->waiting ? 0 : bucket->counts[MEMBER_LEASED]) <
		       least &&
	       !share_has_all_workers(pool, bucket->pedigree.identity.uid))
		if (spawn(bucket, &err))
			start_failed(bucket, &err);
}

static void settle(int fd, short what, void *context)
{
	struct pool *pool = context;
	struct bucket *bucket, *next_bucket;
	struct claim *claim, *next;
	size_t starved = 0, leased = 0;

	notice_host_mounts(pool);
	DL_FOREACH_SAFE(pool->queue, claim, next)
		if (!claim->warm)
			serve_lease(claim, &starved);
	DL_FOREACH_SAFE(pool->buckets, bucket, next_bucket) {
		if (bucket_holds_ports(bucket) && !bucket->waiting && bucket_warmest(bucket))
			destroy(bucket_warmest(bucket), &pool->counts.killed_idle);
		if (!starved && !pool->stopping && !bucket_holds_ports(bucket))
			refill(bucket);
		leased += bucket->counts[MEMBER_LEASED];
		if (!bucket->members && !bucket->waiting) {
			DL_DELETE(pool->buckets, bucket);
			bucket_free(bucket);
		}
	}
	DL_FOREACH_SAFE(pool->queue, claim, next)
		if (claim->warm && !bucket_coming(claim->bucket))
			grant(claim, NULL);
	if (pool->stopping && pool->workers == leased)
		pool->handlers->stopped(pool->owner);
}

static void reap(struct bucket *bucket, uint64_t now_us)
{
	struct pool *pool = bucket->pool;
	struct member *member;

	DL_FOREACH(bucket->members, member) {
		if (member->state != MEMBER_IDLE ||
		    bucket_spare(bucket) <=
			    (bucket_has_overlay(bucket) ? 0 : pool->settings.min_warm) ||
		    now_us - member->idle_since_us < pool->settings.idle_ms * 1000)
			continue;
		destroy(member, &pool->counts.killed_idle);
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

int pool_init(struct pool *pool, const struct member_context *context,
	      const struct pool_settings *settings, const struct pool_handlers *handlers,
	      void *owner, struct sbx_error *err)
{
	static const struct member_handlers member_handlers = { on_idle, on_failed, on_gone,
								on_news };
	struct timeval tick = clock_interval(min_size(settings->idle_ms / 2 + 1, TICK_MAX_MS));

	*pool = (struct pool){
		.context = *context, .settings = *settings, .handlers = handlers, .owner = owner
	};
	pool->context.handlers = &member_handlers;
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
	struct member *member;
	struct sbx_error err;

	pool->stopping = true;
	error_set(&err, SBX_ERR_UNAVAILABLE, "the agent is shutting down");
	while (pool->queue)
		refuse(pool->queue, &err);
	DL_FOREACH(pool->buckets, bucket)
		DL_FOREACH(bucket->members, member)
			if (member->state != MEMBER_LEASED)
				destroy(member, NULL);
	unsettle(pool);
}

void pool_done(struct pool *pool)
{
	struct bucket *bucket, *next_bucket;
	struct member *member, *next;

	DL_FOREACH_SAFE(pool->buckets, bucket, next_bucket) {
		DL_FOREACH_SAFE(bucket->members, member, next)
			member_leave(member);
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
		    identity_equal(&bucket->pedigree.identity, identity))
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

struct member *pool_adopt(struct pool *pool, struct roster_entry *entry, bool *alive)
{
	struct bucket *bucket =
		pool_add(pool, &entry->identity, "", entry->policy, entry->workspace, entry->spec);
	struct member *member =
		bucket ? member_adopt(&pool->context, &bucket->pedigree, entry, alive) : NULL;

	if (member)
		enrol(bucket, member);
	return member;
}

static void on_deadline(int fd, short what, void *context)
{
	struct claim *claim = context;
	const struct pool *pool = claim->bucket->pool;
	struct sbx_error err;

	error_set(&err, SBX_ERR_TIMEOUT, "no sandbox got ready in time");
	if (share_has_all_workers(pool, claim->bucket->pedigree.identity.uid))
		error_hint(
			&err,
			"you have all the workers that pool.max_user_workers allows: see `sbxctl ps`");
	else if (pool->workers >= pool->settings.max_workers)
		error_hint(&err,
			   "all %zu workers are in use: see `sbxctl ps`, or raise pool.max_workers",
			   pool->workers);
	refuse(claim, &err);
}

int pool_claim(struct claim *claim, uint64_t timeout_ms, struct sbx_error *err)
{
	struct timeval timeout = clock_interval(timeout_ms);
	struct bucket *bucket = claim->bucket;
	struct pool *pool = bucket->pool;

	if (pool->stopping)
		return error_set(err, SBX_ERR_UNAVAILABLE, "the agent is shutting down");
	if (claim->warm && bucket_holds_ports(bucket))
		return error_set(
			err, SBX_ERR_INVALID,
			"a sandbox with net.listen cannot be kept warm: it would hold its ports");
	if (pool->queued >= pool->settings.max_queue)
		return error_set(err, SBX_ERR_LIMIT,
				 "%zu requests already wait for a sandbox (pool.max_queue)",
				 pool->queued);
	if (share_admit_claim(pool, bucket->pedigree.identity.uid, err))
		return -EAGAIN;
	claim->deadline = evtimer_new(pool->context.loop, on_deadline, claim);
	if (!claim->deadline)
		return error_memory(err);
	evtimer_add(claim->deadline, &timeout);
	claim->made_us = clock_now_us();
	if (claim->warm) {
		size_t target = min_size(claim->warm, pool->settings.max_idle);

		bucket->warm_target = target > bucket->warm_target ? target : bucket->warm_target;
		bucket->paused = false;
	}
	DL_APPEND(pool->queue, claim);
	pool->queued++;
	bucket->waiting++;
	unsettle(pool);
	return 0;
}

void pool_release(struct member *member, enum release how)
{
	struct bucket *bucket = member->bucket;
	struct pool *pool = bucket->pool;

	if (how == RELEASE_DIRTY)
		destroy(member, &pool->counts.killed_error);
	else if (how == RELEASE_FINAL || pool->stopping || bucket_holds_ports(bucket) ||
		 bucket_has_overlay(bucket))
		destroy(member, NULL);
	else if (member->uses >= pool->settings.max_uses)
		destroy(member, &pool->counts.killed_max_uses);
	else if (member->stale || bucket_spare(bucket) >= pool->settings.max_idle + bucket->waiting)
		destroy(member, &pool->counts.killed_idle);
	else if (member->state == MEMBER_LEASED)
		check(member, member_reset);
}

size_t pool_drain(struct pool *pool, const struct identity *identity)
{
	struct bucket *bucket;
	struct member *member;
	size_t count = 0;

	DL_FOREACH(pool->buckets, bucket) {
		if (!identity_may_see(identity, bucket->pedigree.identity.uid))
			continue;
		/* Nothing refills it until it is used again. */
		bucket->warm_target = 0;
		bucket->paused = true;
		DL_FOREACH(bucket->members, member) {
			if (member->state == MEMBER_LEASED || member->state == MEMBER_DYING)
				continue;
			destroy(member, &pool->counts.killed_idle);
			count++;
		}
	}
	return count;
}
