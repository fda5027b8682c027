// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Reports each denial or counts it as lost. Neither outcome changes the verdict. */
#include "check.h"

/* While the ring is half full, a sandbox gets this many reports in about a second. */
#define CROWDED_EVENTS 32
#define WINDOW_SHIFT 30

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SBX_RING_BYTES);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SBX_LOSSES_MAX);
	__type(key, struct sbx_origin);
	__type(value, __u64);
} losses SEC(".maps");

/* How much of each loss count the agent has logged. Kept here so that the next agent finds it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SBX_LOSSES_MAX + SBX_BINDINGS_MAX);
	__type(key, struct sbx_origin);
	__type(value, __u64);
} declared SEC(".maps");

/* Rises with each loss, so that the agent rereads the counts only after a change. */
__u64 loss_generation;

/* Counts a lost report against the command's cgroup or, failing that, against its sandbox. */
__noinline int audit_loss(__u64 sandbox)
{
	struct sbx_origin origin = { .sandbox = sandbox,
				     .cmd_cgroup = bpf_get_current_cgroup_id() };
	__u64 *count = bpf_map_lookup_elem(&losses, &origin);
	struct sbx_binding *binding;
	__u64 zero = 0;

	if (!count) {
		bpf_map_update_elem(&losses, &origin, &zero, BPF_NOEXIST);
		count = bpf_map_lookup_elem(&losses, &origin);
	}
	if (count) {
		__sync_fetch_and_add(count, 1);
	} else {
		binding = bpf_map_lookup_elem(&bindings, &sandbox);
		if (binding)
			__sync_fetch_and_add(&binding->lost, 1);
	}
	__sync_fetch_and_add(&loss_generation, 1);
	return 0;
}

/* Keeps the ring's second half for the sandboxes that did not fill the first. */
static __always_inline bool over_share(const struct sbx_report *event)
{
	__u64 window = event->boot_ns >> WINDOW_SHIFT;
	__u64 sandbox = event->origin.sandbox;
	struct sbx_binding *binding;

	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < SBX_RING_BYTES / 2)
		return false;
	binding = bpf_map_lookup_elem(&bindings, &sandbox);
	if (!binding)
		return true;
	if (binding->window != window) {
		binding->window = window;
		binding->window_events = 0;
	}
	return __sync_fetch_and_add(&binding->window_events, 1) >= CROWDED_EVENTS;
}

#define submit(check, room)                                                \
	bpf_ringbuf_output(&events, (check)->path + SBX_PATH_MAX - (room), \
			   (room) + sizeof(struct sbx_report), 0)

/* Reports a denial for REASON, and returns the hook's return value. */
__noinline int audit_denial(struct check *check, __u32 reason, __u32 rights)
{
	struct sbx_report *event;
	long failed;

	if (!check)
		return -EACCES;
	event = &check->event;
	event->origin.cmd_cgroup = bpf_get_current_cgroup_id();
	event->boot_ns = bpf_ktime_get_boot_ns();
	event->table = check->binding.table;
	event->pid = bpf_get_current_pid_tgid() >> 32;
	event->reason = reason;
	event->rights = rights;
	event->allowed =
		check->binding.flags & SBX_TABLE_AUDIT && reason <= SBX_REASON_LAST_AUDITABLE;
	bpf_get_current_comm(event->comm, sizeof(event->comm));

	if (over_share(event))
		failed = 1;
	else if (event->path_size <= 128)
		failed = submit(check, 128);
	else if (event->path_size <= 512)
		failed = submit(check, 512);
	else
		failed = submit(check, SBX_PATH_MAX);
	if (failed)
		audit_loss(event->origin.sandbox);

	if (event->allowed)
		return 0;
	if (reason == SBX_REASON_SIGNAL || reason == SBX_REASON_TRACE)
		return -EPERM;
	return reason == SBX_REASON_MOVE ? -EXDEV : -EACCES;
}
