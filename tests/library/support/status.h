/* SPDX-License-Identifier: MIT */
/* What the pool says about itself. */
#ifndef SBX_TESTS_LIBRARY_STATUS_H
#define SBX_TESTS_LIBRARY_STATUS_H

#include "fixture.h"

/* The counters start at zero with each test. */
struct pool_state {
	int idle, leased, waiting;
	int spawned, reused, killed_max_uses, killed_idle, killed_error;
	int unsettled; /* workers that are starting, being checked or dying */
};

/* Empties the pool. */
void pool_begin_test(void);
struct json_object *pool_status(void);
struct pool_state pool_state(void);
struct json_object *pool_bucket(size_t index);
/* The process of the pool's only worker. */
pid_t only_worker(void);

/* Waits until the pool is in exactly this state, since it works off the request path. */
void check_pool(struct pool_state wanted, const char *file, int line);
#define assert_pool(...) check_pool((struct pool_state){ __VA_ARGS__ }, __FILE__, __LINE__)

#endif
