// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Reaching other processes: unix sockets, signals and tracing. */
#include "check.h"

#define UNIX_NAME_MAX 108

/* Reports the peer's bound address in place of a path. An abstract address starts with @. */
static __always_inline void name_peer(struct check *check, const struct unix_sock *peer)
{
	struct unix_address *address = peek(peer, addr);
	__u64 name = (__u64)address + field_offset(struct unix_address, name) + sizeof(__u16);
	__u32 size = peek(address, len) - sizeof(__u16);
	char *start;

	check->event.path_size = 0;
	if (size > UNIX_NAME_MAX)
		return;
	start = &check->path[(SBX_PATH_MAX - size) % SBX_PATH_MAX];
	barrier_var(size);
	bpf_probe_read_kernel(start, size & 127, (void *)name);
	if (!*start)
		*start = '@';
	check->event.path_size = size;
}

/* Judges the socket that the address resolved to, by its path in the sandbox's own mounts. */
static __noinline int judge_peer(struct check *check, const struct sock *other)
{
	struct unix_sock *peer = as(unix_sock, address_of(other));
	bool found = false;

	if (cgroup_sandbox(peek(other, sk_cgrp_data.cgroup)) == check->event.origin.sandbox)
		return 0;
	check->event.op = SBX_OP_CONNECT;
	check->object.dentry = (__u64)peek(peer, path.dentry);
	if (check->object.dentry)
		found = !alias_choose(check, SBX_RIGHT_UNIX) && !path_resolve(check);
	if (!found)
		name_peer(check, peer);
	if (peek(other, sk_mark) == SBX_AGENT_MARK)
		return audit_denial(check, SBX_REASON_AGENT_SOCKET, SBX_RIGHT_UNIX);
	if (found && check->denied & SBX_RIGHT_UNIX)
		return audit_denial(check, SBX_REASON_PATH_RULE, SBX_RIGHT_UNIX);
	if (found && check->granted & SBX_RIGHT_UNIX)
		return 0;
	return audit_denial(check, SBX_REASON_PATH_NO_GRANT, SBX_RIGHT_UNIX);
}

SEC("lsm/unix_stream_connect")
int BPF_PROG(sbx_unix_connect, struct sock *sock, struct sock *other, struct sock *new, int ret)
{
	return checked(ret, judge_peer(check, other));
}

static __always_inline int judge_datagram(struct check *check, const struct sock *sock,
					  const struct sock *other)
{
	/* A connected socket was judged when it connected, or came as stdio. */
	if ((__u64)peek(as(unix_sock, address_of(sock)), peer) == address_of(other))
		return 0;
	return judge_peer(check, other);
}

SEC("lsm/unix_may_send")
int BPF_PROG(sbx_unix_send, struct socket *socket, struct socket *other, int ret)
{
	return checked(ret, judge_datagram(check, peek(socket, sk), peek(other, sk)));
}

static __always_inline __u64 task_sandbox(const struct task_struct *task)
{
	return cgroup_sandbox(peek(task, cgroups, dfl_cgrp));
}

/* The PID namespace hides most processes, but not the worker, nor one behind a passed pidfd. */
static __always_inline int judge_task(struct check *check, const struct task_struct *task,
				      __u32 reason)
{
	if (task_sandbox(task) == check->event.origin.sandbox)
		return 0;
	check->event.object[0] = task->tgid;
	return audit_denial(check, reason, 0);
}

SEC("lsm/task_kill")
int BPF_PROG(sbx_task_kill, struct task_struct *task, void *info, int signal,
	     const struct cred *cred, int ret)
{
	/*
	 * Signal 0 only tests for existence. A signal with CRED comes from a driver, in whatever
	 * task that happened to interrupt.
	 */
	if (!signal || address_of(cred))
		return hook_result(ret);
	return checked(ret, judge_task(check, task, SBX_REASON_SIGNAL));
}

SEC("lsm/ptrace_access_check")
int BPF_PROG(sbx_ptrace_access, struct task_struct *task, unsigned int mode, int ret)
{
	return checked(ret, judge_task(check, task, SBX_REASON_TRACE));
}

SEC("lsm/ptrace_traceme")
int BPF_PROG(sbx_ptrace_traceme, struct task_struct *parent, int ret)
{
	return checked(ret, judge_task(check, parent, SBX_REASON_TRACE));
}

/*
 * This hook runs in whatever task made the descriptor ready. With F_SETOWN, a command can name only
 * processes of its own PID namespace. Of those, only the worker is off limits, and the worker never
 * asks for SIGIO itself.
 */
SEC("lsm/file_send_sigiotask")
int BPF_PROG(sbx_send_sigio, struct task_struct *task, void *owner, int signal, int ret)
{
	__u64 sandbox = task_sandbox(task);
	const struct sbx_binding *binding = bpf_map_lookup_elem(&bindings, &sandbox);

	if (!ret && binding && binding->flags & SBX_BINDING_WORKER)
		return -EPERM;
	return hook_result(ret);
}
