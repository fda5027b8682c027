// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The maps and settings behind check.h. */
#include "check.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 agent_cgroup = 0;
const volatile __u32 agent_level = 0;

struct arena_map tables SEC(".maps");
struct bindings_map bindings SEC(".maps");
struct slots_map slots SEC(".maps");
struct task_checks_map task_checks SEC(".maps");

static long try_slot(__u32 slot, __u32 *claimed)
{
	struct check *check = bpf_map_lookup_elem(&slots, &slot);

	if (!check || __sync_val_compare_and_swap(&check->busy, 0, 1))
		return 0;
	*claimed = slot;
	return 1;
}

/*
 * A hook stays on its CPU but can be preempted, so per-CPU memory has to be claimed. Returns
 * CHECK_SLOTS if preempted tasks hold every slot. Task storage is only the second choice: it costs
 * an allocation per task, and older kernels refuse it while another task on the CPU is using it.
 */
__noinline int check_claim_slot(void)
{
	__u32 claimed = CHECK_SLOTS;

	bpf_loop(CHECK_SLOTS, try_slot, &claimed, 0);
	return (int)claimed;
}
