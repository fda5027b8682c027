// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Gives a running sandbox another table, in one store. An update from user space would replace the
 * map's element, and the kernel reuses the old one while a hook may still read it.
 */
#include "check.h"

SEC("syscall")
int sbx_rebind(const struct sbx_rebinding *request)
{
	__u64 sandbox = request->sandbox;
	struct sbx_binding *binding = bpf_map_lookup_elem(&bindings, &sandbox);

	if (!binding)
		return 1;
	*(volatile __u64 *)binding = *(const volatile __u64 *)&request->table;
	return 0;
}
