/* SPDX-License-Identifier: MIT */
/* Scope-bound ownership. */
#ifndef SBX_BASE_CLEANUP_H
#define SBX_BASE_CLEANUP_H

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define auto_cleanup(function) __attribute__((cleanup(function), unused))

/* Defines NAME_ptr for auto_cleanup() from a function that frees a non-null TYPE. */
#define DEFINE_CLEANUP(type, name)                         \
	static inline void name##_ptr(typeof(type) *owner) \
	{                                                  \
		if (*owner)                                \
			name(*owner);                      \
	}

static inline void free_ptr(void *owner)
{
	free(*(void **)owner);
}

/* Closes *fd if it is open and marks it closed. Keeps errno. */
static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void close_pair(int (*fds)[2])
{
	close_fd(&(*fds)[0]);
	close_fd(&(*fds)[1]);
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_ptr(owner)                             \
	({                                          \
		typeof(*(owner)) taken_ = *(owner); \
		*(owner) = NULL;                    \
		taken_;                             \
	})

DEFINE_CLEANUP(DIR *, closedir)
DEFINE_CLEANUP(FILE *, fclose)

#define auto_free auto_cleanup(free_ptr)
#define auto_close auto_cleanup(close_fd)
#define auto_closedir auto_cleanup(closedir_ptr)
#define auto_fclose auto_cleanup(fclose_ptr)

#endif
