/* SPDX-License-Identifier: MIT */
/* System calls that glibc 2.36 does not wrap, and small combinations. All return -errno. */
#ifndef SBX_BASE_SYSTEM_H
#define SBX_BASE_SYSTEM_H

#include <stdint.h>
#include <sys/time.h>
#include <sys/types.h>

uint64_t clock_now_us(void); /* since boot */
uint64_t clock_wall_us(void);
struct timeval clock_interval(uint64_t ms);

/* Opens PATH with O_PATH, through no symlink. If PATH itself is one, that is what is opened. */
int open_exact(int dir_fd, const char *path);
/*
 * Like fork(), with clone3()'s FLAGS, and into CGROUP_FD unless that is -1. Sets *PIDFD unless it
 * is NULL. KEY, which may be NULL, goes into the call's unused arguments for a seccomp filter.
 */
pid_t fork_into(uint64_t flags, int cgroup_fd, int *pidfd, const uint64_t key[2]);
/*
 * The same for a child that only runs BODY, which must exec or exit. Where it can, this shares
 * the caller's memory and waits for that, like vfork(), which spares copying the page tables.
 */
pid_t vfork_into(int cgroup_fd, const uint64_t key[2], void (*body)(void *), void *context);
#ifdef __x86_64__
#define VFORK_SHARES_MEMORY 1
#else
#define VFORK_SHARES_MEMORY 0
#endif
/* A memfd that holds a copy of DATA, positioned at its start. */
int memfd_from(const void *data, size_t size);
int fd_set_nonblocking(int fd);
/* Lets this process open as many descriptors as its hard limit allows. */
void fd_raise_limit(void);
/* Opens /dev/null on whichever of 0, 1 and 2 is closed. Returns a bit for each that was. */
unsigned int fd_fill_stdio(void);
/* Sets the first 32 capabilities of this thread only, and clears the rest and the inheritable. */
int thread_set_capabilities(uint32_t effective, uint32_t permitted);
/* How many CPUs this thread may run on, up to MOST. That is also the answer if it cannot tell. */
unsigned int usable_cpus(unsigned int most);
/* Unblocks all signals and gives each its default action. */
void signals_reset(void);

#endif
