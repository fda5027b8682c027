/* SPDX-License-Identifier: MIT */
/* The thread that made a call: its memory, descriptors and settings. Failures are -errno. */
#ifndef SBX_POOL_WORKER_SUPERVISOR_CALLER_H
#define SBX_POOL_WORKER_SUPERVISOR_CALLER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CALLER_COMM_SIZE 16

/* Its descriptors are opened on demand, and kept for as long as the same thread calls. */
struct caller {
	pid_t tid;
	pid_t tgid;   /* or 0 until it is asked for */
	bool checked; /* this call has verified that the TID was not reused */
	int dir_fd;   /* its folder in /proc */
	int status_fd;
	int pidfd;
	bool pidfd_is_leaders; /* before Linux 6.9, only a leader has a pidfd */
};

void caller_init(struct caller *caller);
void caller_begin(struct caller *caller, pid_t tid);

int caller_read(const struct caller *caller, uint64_t address, void *out, size_t size);
int caller_write(const struct caller *caller, uint64_t address, const void *data, size_t size);
/* Copies a string. Fails with -ENAMETOOLONG unless it fits SIZE with its NUL. */
int caller_read_text(const struct caller *caller, uint64_t address, char *out, size_t size);

/* Returns a copy of its descriptor FD, or for AT_FDCWD one of its current folder. */
int caller_fd(struct caller *caller, int fd);
/* Whether the caller opened the original of such a COPY with O_PATH, as far as that can be told. */
bool caller_fd_is_path(const struct caller *caller, int copy);
pid_t caller_tgid(struct caller *caller);
/* Gives the calling thread of the supervisor the caller's umask. */
int caller_adopt_umask(struct caller *caller);
/* Whether the kernel has certainly marked this very thread to handle a signal. */
bool caller_has_signal(struct caller *caller);
/* The device number of its controlling terminal, or 0. */
dev_t caller_terminal(struct caller *caller);
void caller_comm(struct caller *caller, char comm[CALLER_COMM_SIZE]);
/* Its process's ID in the /proc that HOST_PROC_FD is, or 0. */
uint32_t caller_host_pid(struct caller *caller, int host_proc_fd);

#endif
