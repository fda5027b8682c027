// SPDX-License-Identifier: MIT
#include "plan/explain.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/path.h"
#include "plan/plan.h"
#include "policy/pattern.h"
#include "policy/view.h"
#include "rules/denial.h"
#include "rules/floor.h"
#include "rules/reach.h"

static void answer(struct explanation *out, bool allowed, const char *rule)
{
	out->allowed = allowed;
	out->rule = rule;
}

static bool is_ordinary_device(const char *path)
{
	for (size_t i = 0; i < FLOOR_DEVICE_COUNT; i++)
		if (!strcmp(path, floor_devices[i]))
			return true;
	return path_is_within(path, floor_folders[SBX_FS_PTS]);
}

static bool steers_kernel(const char *path)
{
	const char *name = path + strlen("/proc/");

	if (path_is_within(path, "/proc"))
		return !name[-1] ||
		       !(isdigit((unsigned char)*name) || path_is_within(path, "/proc/self") ||
			 path_is_within(path, "/proc/thread-self"));
	return path_is_within(path, "/sys");
}

/* Returns whether the floor decides the access, whatever the rules say. */
static bool explain_floor(const struct policy *policy, unsigned int wanted, unsigned int granted,
			  struct explanation *out)
{
	mode_t type = view_type(policy->view, out->target);
	unsigned int named = wanted & SBX_RIGHT_WRITE ? SBX_RIGHT_DEV_WRITE : SBX_RIGHT_DEV_READ;

	if (wanted & SBX_RIGHT_UNIX)
		return false;
	if (!(wanted & SBX_RIGHT_EXEC) && is_ordinary_device(out->target))
		answer(out, true, "floor: ordinary devices");
	else if (type == S_IFBLK)
		answer(out, false, FLOOR_RULE_BLOCK_DEVICE);
	else if (type == S_IFCHR && !(granted & named))
		answer(out, false, FLOOR_RULE_DEVICE);
	else if (wanted & SBX_RIGHT_WRITE && steers_kernel(out->target))
		answer(out, false, FLOOR_RULE_KERNEL_FS);
	return out->rule;
}

static void explain_path(const struct policy *policy, unsigned int wanted, struct explanation *out)
{
	unsigned int by_floor =
		plan_is_private(policy, out->target) ? SBX_RIGHT_READ | SBX_RIGHT_WRITE : 0;
	struct decision decision;
	unsigned int missing;

	policy_decide(policy, out->target, &decision);
	if (explain_floor(policy, wanted, decision.granted, out))
		return;
	if (policy_find_cover(policy, out->target))
		by_floor |= SBX_RIGHT_READ;
	missing = wanted & ~(decision.granted | by_floor);
	if (wanted & decision.denied) {
		answer(out, false,
		       decision.denied_by[__builtin_ctz(wanted & decision.denied)]->text);
	} else if (missing) {
		answer(out, false, denial_missing_grant(missing));
	} else if (wanted & SBX_RIGHT_WRITE && decision.denied & SBX_RIGHT_FILL &&
		   view_type(policy->view, out->target) != S_IFDIR) {
		answer(out, false, decision.denied_by[__builtin_ctz(SBX_RIGHT_FILL)]->text);
	} else if (wanted & SBX_RIGHT_WRITE && decision.denied & SBX_RIGHT_NAME &&
		   !view_type(policy->view, out->target)) {
		answer(out, false, decision.denied_by[__builtin_ctz(SBX_RIGHT_NAME)]->text);
	} else if (wanted == SBX_RIGHT_READ && policy_find_cover(policy, out->target)) {
		answer(out, true, "a copy without secrets");
	} else {
		const struct rule *rule = decision.granted_by[31 - __builtin_clz(wanted)]
						  ?: decision.granted_by[__builtin_ctz(wanted)];

		answer(out, true, rule ? rule->text : "floor: private folders");
	}
}

static bool is_loopback(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static const char *find_range(const struct policy *policy, enum rule_kind kind,
			      const struct in6_addr *address, uint16_t port)
{
	for_each_rule(rule, policy)
		for (size_t i = 0; rule->kind == kind && i < rule->range_count; i++)
			if (reach_covers(&rule->ranges[i], address) &&
			    port >= rule->ranges[i].port_min && port <= rule->ranges[i].port_max)
				return rule->text;
	return NULL;
}

static struct ruling judge_on_host(const struct policy *policy, const struct in6_addr *address,
				   uint16_t port)
{
	const char *denied = address ? find_range(policy, RULE_NET_DENY, address, port) : NULL;
	const char *granted = address ? find_range(policy, RULE_NET_ALLOW, address, port) : NULL;

	if (denied)
		return (struct ruling){ false, .rule = denied };
	if (granted)
		return (struct ruling){ true, .rule = granted };
	return (struct ruling){ false, .rule = REACH_NO_GRANT };
}

static struct ruling judge_in_private(const struct reach *reach, const char *name,
				      const struct in6_addr *address, uint16_t port)
{
	struct ruling ruling =
		address ? reach_address(reach, address, port) : reach_name(reach, name, port);

	if (!ruling.allowed && address && is_loopback(address))
		return (struct ruling){ true, .rule = "floor: the sandbox's own loopback" };
	return ruling;
}

static int explain_address(const struct policy *policy, struct explanation *out,
			   struct sbx_error *err)
{
	auto_json struct json_object *network = policy_network(policy, false);
	auto_cleanup(reach_done) struct reach reach = { 0 };
	const struct sbx_net_rule *range;
	struct in6_addr address;
	struct net_entry entry;
	struct ruling ruling;
	int ret = net_parse(out->target, SBX_NET_ALLOW, &entry, err);

	ret = ret ?: reach_read(&reach, network, err);
	if (ret)
		return ret;
	/* A name without a port is checked for port 443. */
	range = &entry.ranges[entry.name[0] ? entry.range_count - 1 : 0];
	if (range->port_min != range->port_max || entry.name[0] == '*' ||
	    (!entry.name[0] && ~range->mask[3]))
		return error_set(err, SBX_ERR_INVALID,
				 "the target must be one HOST:PORT, or a socket's path");
	memcpy(&address, range->address, sizeof(address));
	if (policy->flags & SBX_TABLE_HOST_NET)
		ruling = judge_on_host(policy, entry.name[0] ? NULL : &address, range->port_min);
	else
		ruling = judge_in_private(&reach, entry.name, entry.name[0] ? NULL : &address,
					  range->port_min);
	snprintf(out->net_rule, sizeof(out->net_rule), "%s", ruling.rule);
	answer(out, ruling.allowed, out->net_rule);
	return 0;
}

/* Returns 0 for an unknown OP. */
static unsigned int rights_needed(const char *op)
{
	if (!strcmp(op, "read"))
		return SBX_RIGHT_READ;
	if (!strcmp(op, "write"))
		return SBX_RIGHT_WRITE;
	if (!strcmp(op, "exec"))
		return SBX_RIGHT_READ | SBX_RIGHT_EXEC;
	if (!strcmp(op, "connect"))
		return SBX_RIGHT_UNIX;
	return 0;
}

int explain_access(const struct policy *policy, const char *op, const char *target,
		   struct explanation *out, struct sbx_error *err)
{
	unsigned int wanted = rights_needed(op);
	auto_free char *absolute = NULL;
	auto_free char *real = NULL;

	if (!wanted)
		return error_set(err, SBX_ERR_INVALID,
				 "\"%s\" is none of read, write, exec and connect", op);
	out->rule = NULL;
	snprintf(out->target, sizeof(out->target), "%s", target);
	if (wanted == SBX_RIGHT_UNIX && *target != '/' && *target != '.')
		return explain_address(policy, out, err);
	absolute = path_join(policy->workspace, target);
	real = absolute ? view_resolve(policy->view, absolute) : NULL;
	if (!real ||
	    snprintf(out->target, sizeof(out->target), "%s", real) >= (int)sizeof(out->target))
		return error_set(err, SBX_ERR_INVALID, "cannot resolve the path %.200s", target);
	explain_path(policy, wanted, out);
	return 0;
}
