// SPDX-License-Identifier: MIT
#include "pool/reserve.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/system.h"
#include "pool/network.h"

#define BUSY_MS 50
#define PAUSE_MS 1

static int open_own_network(void *fd)
{
	*(int *)fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	return network_start_loopback();
}

/* A child that shares the agent's descriptors does it, so the agent never leaves its own network.
 */
static void on_refill(int fd, short what, void *context)
{
	char stack[16384] __attribute__((aligned(16)));
	struct reserve *reserve = context;
	sigset_t all, before;
	pid_t pid;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid = clone(open_own_network, stack + sizeof(stack),
		    CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_NEWNET, &reserve->network_fd);
	if (pid > 0)
		waitpid(pid, NULL, __WALL);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

static void refill_after(struct reserve *reserve, uint64_t ms)
{
	const struct timeval pause = clock_interval(ms);

	if (reserve->refill && reserve->network_fd < 0)
		evtimer_add(reserve->refill, &pause);
}

void reserve_open(struct reserve *reserve, struct event_base *loop)
{
	*reserve = (struct reserve){ evtimer_new(loop, on_refill, reserve), -1 };
	if (reserve->refill)
		on_refill(-1, 0, reserve);
}

void reserve_close(struct reserve *reserve)
{
	if (!reserve->refill)
		return;
	event_free(take_ptr(&reserve->refill));
	close_fd(&reserve->network_fd);
}

int reserve_take(struct reserve *reserve)
{
	int fd = reserve->refill ? take_fd(&reserve->network_fd) : -1;

	refill_after(reserve, BUSY_MS);
	return fd;
}

void reserve_note_demand(struct reserve *reserve, bool busy)
{
	refill_after(reserve, busy ? BUSY_MS : PAUSE_MS);
}
