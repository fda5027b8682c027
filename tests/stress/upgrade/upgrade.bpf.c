// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* One more program, which makes a build whose set of programs differs from the product's. */
#include "../../../bpf/check.h"

SEC("lsm/task_getscheduler")
int BPF_PROG(sbx_upgraded, struct task_struct *task, int ret)
{
	return hook_result(ret);
}
