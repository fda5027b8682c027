// SPDX-License-Identifier: MIT
/* A VM's sandbox is an ordinary one. Only what cannot reach into a guest differs. */
#include "plan/plan.h"

#include "rules/denial.h"

static int refuse(const char *rule, const char *why, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			    "a virtual machine cannot have \"%.600s\": %s", rule, why);

	error_hint(err, "leave that out of the policy, or use --isolation process");
	return ret;
}

int plan_for_vm(struct plan *plan, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	struct spec_header *header = &plan->header;

	/* The guest holds the limits on memory and processes, so they need no cgroup here. */
	header->flags |= SPEC_VM | (plan->host->limits & HOST_LIMIT_MEMORY ? 0 : SPEC_MEMORY_EACH);
	if (policy->flags & SBX_TABLE_HOST_NET)
		return refuse("net.mode: host", "its network goes through the proxy", err);
	if (policy->flags & SBX_TABLE_NO_SOCKETS)
		return refuse(DENIAL_OWN_SOCKETS_RULE, "its sockets are its own kernel's", err);
	for_each_rule(rule, policy) {
		if (rule->kind == RULE_NET_UNIX && rule->origin == ORIGIN_USER)
			return refuse(rule->text, "the host's sockets do not reach into it", err);
		if (rule->kind == RULE_EXEC_ALLOW || rule->kind == RULE_EXEC_DENY)
			plan_add_unenforced(plan, rule->text, true,
					    "the host cannot tell what a virtual machine runs");
	}
	if (policy->flags & SBX_TABLE_EXEC_ALLOW)
		plan_add_unenforced(plan, "exec.allow", true,
				    "the host cannot tell what a virtual machine runs");
	return 0;
}
