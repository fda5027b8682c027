// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/call.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "pool/worker/supervisor/threads.h"

/* A command can send this signal too, so a thread unblocks it only while it waits. */
#define TICK_SIGNAL SIGURG
#define TICK_NS 5000000
/* The kernel turns this into a restart or EINTR, but only if the caller has a signal pending. */
#define ERESTARTSYS 512

bool call_is_pending(const struct call *call)
{
	return !ioctl(supervisor.listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->request.id);
}

long call_give_fd(struct call *call, int fd, int flags)
{
	struct seccomp_notif_addfd gift = { .id = call->request.id,
					    .flags = SECCOMP_ADDFD_FLAG_SEND,
					    .srcfd = fd,
					    .newfd_flags = flags & O_CLOEXEC };
	long ret;

	pthread_rwlock_rdlock(&supervisor.handover_lock);
	ret = ioctl(supervisor.listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? -errno
									       : CALL_ANSWERED;
	close(fd);
	pthread_rwlock_unlock(&supervisor.handover_lock);
	return ret;
}

long call_continue_after_handovers(struct call *call)
{
	pthread_rwlock_wrlock(&supervisor.handover_lock);
	pthread_rwlock_unlock(&supervisor.handover_lock);
	return CALL_CONTINUE;
}

static void on_tick(int number)
{
}

static int mask_ticks(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, TICK_SIGNAL);
	return -pthread_sigmask(how, &set, NULL);
}

int call_prepare_waits(void)
{
	const struct sigaction action = { .sa_handler = on_tick };

	return sigaction(TICK_SIGNAL, &action, NULL) < 0 ? -errno : mask_ticks(SIG_BLOCK);
}

/* Returns a timer that interrupts this thread, or -errno. The C library's would use the heap. */
static int start_ticks(void)
{
	const struct itimerspec often = { { .tv_nsec = TICK_NS }, { .tv_nsec = TICK_NS } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL };
	int timer;

	event._sigev_un._tid = gettid();
	if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) < 0)
		return -errno;
	syscall(SYS_timer_settime, timer, 0, &often, NULL);
	return timer;
}

/*
 * Once a call has been received, only a fatal signal wakes its caller. This polls for other
 * signals.
 */
static long repeat(struct call *call, long (*attempt)(void *context), void *context)
{
	for (;;) {
		long ret;

		mask_ticks(SIG_UNBLOCK);
		ret = attempt(context);
		mask_ticks(SIG_BLOCK);
		if (ret != -EINTR || !call_is_pending(call))
			return ret;
		if (supervisor.frozen || caller_has_signal(&call->caller))
			return -ERESTARTSYS;
	}
}

long call_wait(struct call *call, long (*attempt)(void *context), void *context)
{
	int timer = threads_can_spare(++supervisor.waits) ? start_ticks() : -ENFILE;
	long ret = timer < 0 ? timer : repeat(call, attempt, context);

	if (timer >= 0)
		syscall(SYS_timer_delete, timer);
	supervisor.waits--;
	return ret;
}
