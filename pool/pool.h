/* SPDX-License-Identifier: MIT */
/* Workers, kept warm by bucket. A cold start is a request that finds its bucket empty. */
#ifndef SBX_POOL_POOL_H
#define SBX_POOL_POOL_H

#include "pool/bucket.h"

struct pool_settings {
	uint64_t max_idle; /* per bucket */
	uint64_t min_warm; /* per bucket */
	uint64_t max_workers;
	uint64_t max_queue;
	uint64_t max_user_workers;
	uint64_t max_user_queue;
	uint64_t max_uses;
	uint64_t idle_ms;
	uint64_t health_ms;
};

struct pool_counts {
	uint64_t spawned;
	uint64_t reused;
	uint64_t killed_max_uses;
	uint64_t killed_idle;
	uint64_t killed_error;
};

/* A queued request for a worker. Exactly one of its callbacks runs, unless it is cancelled. */
struct acquire_request {
	struct bucket *bucket;
	size_t warm; /* wait for this many idle workers instead of leasing one */
	void (*granted)(struct acquire_request *acquire, struct instance *instance);
	void (*failed)(struct acquire_request *acquire, const struct sbx_error *err);
	uint64_t made_us;
	struct event *deadline;
	struct acquire_request *prev, *next;
};

struct pool_handlers {
	/* No process of the instance's lease is left. The pool then forgets the lease. */
	void (*vacated)(void *lease);
	/* After pool_stop(), only leased workers are left. */
	void (*stopped)(void *owner);
	void (*event)(void *lease, struct message *message);
};

struct pool {
	struct instance_context context;
	struct pool_settings settings;
	struct pool_counts counts;
	const struct pool_handlers *handlers;
	void *owner;
	struct bucket *buckets;
	struct acquire_request *queue;
	size_t queued;
	size_t workers;
	size_t dying;
	struct event *settle;
	struct event *tick;
	int mounts_fd;
	bool stopping;
};

/* The pool sets the handlers in its own copy of CONTEXT. */
int pool_init(struct pool *pool, const struct instance_context *context,
	      const struct pool_settings *settings, const struct pool_handlers *handlers,
	      void *owner, struct sbx_error *err);
/* Refuses queued and future requests, and destroys the workers that are not leased. */
void pool_stop(struct pool *pool);
/* Frees the pool. Leased workers keep running. */
void pool_done(struct pool *pool);

/* Checks that SPEC fits the user's quota, and destroys their idle workers if it does not yet. */
int pool_admit_spec(struct pool *pool, const struct identity *identity, const struct spec *spec,
		    struct sbx_error *err);
struct bucket *pool_find(struct pool *pool, const struct identity *identity, const char *key);
/* As bucket_new(). */
struct bucket *pool_add(struct pool *pool, const struct identity *identity, const char *key,
			const char *policy, const char *workspace, struct spec *spec);

/* As instance_adopt(), in a bucket of its own that no request finds. Takes the entry's spec. */
struct instance *pool_adopt(struct pool *pool, struct state_file *entry, bool *alive);

/* The callbacks run from the loop, never from here. */
int pool_acquire(struct acquire_request *acquire, uint64_t timeout_ms, struct sbx_error *err);
void pool_cancel(struct acquire_request *acquire);

enum release {
	RELEASE_CLEAN,
	RELEASE_DIRTY,
	RELEASE_FINAL, /* it served a created sandbox */
};
void pool_release(struct instance *instance, enum release how);

/* Destroys the idle workers that IDENTITY may see, and returns how many. */
size_t pool_drain(struct pool *pool, const struct identity *identity);

#endif
