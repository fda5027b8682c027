// SPDX-License-Identifier: MIT
/* Calls on processes: they hide the supervisor's side effects and threads, or explain a refusal. */
#include <signal.h>

#include "pool/worker/supervisor/handlers.h"
#include "pool/worker/supervisor/proc.h"
#include "pool/worker/supervisor/reports.h"

/* The start of the kernel's struct sigaction. */
struct action_head {
	uint64_t handler;
	uint64_t flags;
};

/*
 * A signal that comes before the supervisor has received a call interrupts that call, even one that
 * cannot block. Shells handle SIGCHLD without SA_RESTART, and would lose redirections to EINTR.
 */
long serve_sigaction(struct call *call)
{
	uint64_t address = call_rest(call, 1);
	struct action_head action;

	if (!address || caller_read(&call->caller, address, &action, sizeof(action)) ||
	    action.handler == (uintptr_t)SIG_DFL || action.handler == (uintptr_t)SIG_IGN ||
	    action.flags & SA_RESTART || !call_is_pending(call))
		return CALL_CONTINUE;
	action.flags |= SA_RESTART;
	caller_write(&call->caller, address, &action, sizeof(action));
	return CALL_CONTINUE;
}

/* The worker's own filter guards its limits and scheduling by ID 1, but its threads have others. */
long serve_other_process(struct call *call)
{
	pid_t id = (pid_t)call_rest(call, 0);

	/* A free ID could go to a new thread of the worker's before the kernel makes the call. */
	if (id > 0 && getpgid(id) < 0 && kill(-id, 0) < 0 && errno == ESRCH)
		return -ESRCH;
	return proc_is_worker(id) ? -EPERM : CALL_CONTINUE;
}

/* Programs such as bubblewrap would blame the host's kernel for this. */
long serve_user_namespace(struct call *call)
{
	const struct denial denial = { .op = denial_op_name(SBX_OP_OTHER),
				       .target = "a user namespace",
				       .rule = "floor: no sandbox inside a sandbox" };

	reports_add(call, &denial);
	return -EPERM;
}
