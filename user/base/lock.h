/* SPDX-License-Identifier: MIT */
#ifndef SBX_BASE_LOCK_H
#define SBX_BASE_LOCK_H

#include <pthread.h>

#include "base/cleanup.h"

static inline void unlock_ptr(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

/* Holds MUTEX until the end of the scope. */
#define HOLD(mutex) \
	auto_cleanup(unlock_ptr) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), mutex)

#endif
