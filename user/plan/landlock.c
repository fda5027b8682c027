// SPDX-License-Identifier: MIT
/*
 * Landlock can only grant, and says nothing of modes, owners, times or attributes. So grants become
 * Landlock rules, and the rest becomes mounts: read-only, noexec, or a mask over a denied path.
 * With a supervisor, which judges by the table, mounts are left with programs, devices and sockets.
 */
#include "plan/plan.h"

#include <string.h>

#include "base/landlock_abi.h"
#include "base/path.h"
#include "plan/landlock_grants.h"
#include "plan/landlock_points.h"
#include "rules/denial.h"
#include "rules/floor.h"
#include "rules/reach.h"

#define GRANTABLE \
	(SBX_RIGHT_READ | SBX_RIGHT_WRITE | SBX_RIGHT_EXEC | SBX_RIGHT_UNIX | SBX_RIGHT_DEV_READ)
#define NO_STEP SIZE_MAX

enum ground {
	GROUND_HOST,
	GROUND_PRIVATE, /* shows only the workspace and the grants' prefixes */
	GROUND_MASKED,
};

/* What lies at and below a point, once its steps have run. */
struct region {
	const char *path;
	enum ground ground;
	unsigned int show;    /* SHOW_* of the mount, on the host's ground */
	unsigned int granted; /* by Landlock rules here or above */
	size_t mask_step;     /* where the mask's step lies in the plan */
};

static void add_step(struct plan *plan, enum step_kind kind, unsigned int flags,
		     const struct point *point, bool identified)
{
	struct step step = { kind, flags };

	if (identified) {
		step.device = point->st.device;
		step.inode = point->st.inode;
	}
	spec_add_step(&plan->steps, &step, point->path);
}

/*
 * A mask cannot hold a mount point, so it becomes an empty folder if something below it is shown.
 */
static void open_mask(struct plan *plan, const struct region *region)
{
	if (region->ground == GROUND_MASKED && region->mask_step != NO_STEP && !plan->steps.failed)
		((struct step *)(plan->steps.data + region->mask_step))->kind = STEP_EMPTY;
}

static void mask(struct plan *plan, struct region *region, const struct point *point)
{
	enum step_kind kind = region->ground == GROUND_HOST ? STEP_HIDE : STEP_EMPTY;

	open_mask(plan, region);
	region->ground = GROUND_MASKED;
	region->mask_step = plan->steps.size;
	add_step(plan, kind, 0, point, true);
}

static void show(struct plan *plan, struct region *region, const struct point *point,
		 unsigned int flags)
{
	open_mask(plan, region);
	region->ground = GROUND_HOST;
	region->show = flags;
	add_step(plan, STEP_SHOW, flags, point, true);
}

static unsigned int show_flags(const struct plan *plan, const struct point *point,
			       const struct decision *decision)
{
	unsigned int rights = decision->granted & ~decision->denied;
	bool writable = rights & SBX_RIGHT_WRITE && !(point->flags & POINT_CLOSED);
	unsigned int flags = 0;

	/*
	 * A read-only mount still lets a device be written, but keeps its mode from being changed.
	 */
	if (point->st.type == S_IFCHR)
		return rights & SBX_RIGHT_DEV_READ ? SHOW_DEVICES : 0;
	if (writable || plan_is_supervised(plan))
		flags |= SHOW_WRITABLE;
	if (decision->denied & SBX_RIGHT_MAP)
		flags |= SHOW_NOEXEC;
	return flags;
}

static void mount_on_host(struct plan *plan, struct region *region, const struct point *point,
			  const struct decision *decision)
{
	bool pinned = point->flags & POINT_PINNED && region->show & SHOW_WRITABLE;
	unsigned int flags = show_flags(plan, point, decision);
	bool maskable = !plan_is_supervised(plan) || point->flags & POINT_MASKED;

	if (point->st.type == S_IFLNK) {
		if (pinned)
			show(plan, region, point, 0);
	} else if (maskable && decision->denied & SBX_RIGHT_READ && point->path[1] &&
		   strcmp(point->path, "/dev") != 0) {
		mask(plan, region, point);
	} else if (flags != region->show || (pinned && point->path[1])) {
		show(plan, region, point, flags);
	}
}

/* Returns whether the host's file is what a command finds at the point. */
static bool plan_mount(struct plan *plan, struct region *region, const struct point *point,
		       const struct decision *decision)
{
	unsigned int rights = decision->granted & ~decision->denied;
	bool wanted = point->flags & POINT_SHOWN || region->ground == GROUND_MASKED;
	/* A glob may grant something below it. */
	bool usable =
		rights & (SBX_RIGHT_READ | SBX_RIGHT_UNIX) ||
		(plan->header.flags & SPEC_SUPERVISE_READS && region->ground == GROUND_PRIVATE);

	if (region->ground == GROUND_HOST)
		mount_on_host(plan, region, point, decision);
	else if (point->flags & POINT_FOLLOWED)
		show(plan, region, point, 0);
	else if (wanted && point->st.type != S_IFLNK && usable)
		show(plan, region, point, show_flags(plan, point, decision));
	else if (!strcmp(point->path, plan->policy->workspace))
		mask(plan, region, point);
	return region->ground == GROUND_HOST;
}

static void plan_point(struct plan *plan, struct region *region, const struct point *point)
{
	int folder = floor_folder_of(point->path);
	bool is_private = folder >= 0 && !strcmp(point->path, floor_folders[folder]);
	struct decision decision = index_decide(&plan->index, point->path);
	unsigned int rights;
	bool visible = false;

	if (plan->needs_table && plan->policy->flags & SBX_TABLE_AUDIT)
		decision = (struct decision){ .granted = decision.granted | SBX_RIGHT_UNIX };
	/* A grant above excepts this path. Landlock cannot express that, so it counts as denied. */
	if (region->granted & SBX_RIGHT_READ && !(decision.granted & SBX_RIGHT_READ) && folder < 0)
		decision.denied |= SBX_RIGHT_READ;
	rights = decision.granted & ~decision.denied & GRANTABLE;
	if (point->flags & POINT_RUNS && !(decision.denied & SBX_RIGHT_MAP))
		rights |= SBX_RIGHT_EXEC;
	if (!(plan->header.flags & SPEC_EXEC_ALLOW))
		rights &= ~SBX_RIGHT_EXEC;
	region->path = point->path;

	if (is_private) {
		open_mask(plan, region);
		region->ground = GROUND_PRIVATE;
		/* The floor grants the rest. */
		rights &= SBX_RIGHT_EXEC | SBX_RIGHT_UNIX;
	} else if (folder >= 0 && !floor_hides(point->path)) {
		return;
	} else if (!strcmp(point->path, SOCKETS_FOLDER) && region->ground == GROUND_HOST &&
		   view_is_hosts(plan->policy->view, point->path) &&
		   plan->host->landlock_abi < LANDLOCK_ABI_UNIX && !(rights & SBX_RIGHT_UNIX) &&
		   !(decision.denied & SBX_RIGHT_READ) && point->st.type == S_IFDIR) {
		add_step(plan, STEP_EMPTY, EMPTY_LISTABLE, point, true);
		region->ground = GROUND_PRIVATE;
		is_private = true;
	} else {
		visible = plan_mount(plan, region, point, &decision);
	}
	if (plan_is_supervised(plan))
		rights &= SBX_RIGHT_EXEC;
	if ((visible || is_private) && point->st.type != S_IFLNK && rights & ~region->granted) {
		add_step(plan, STEP_GRANT, rights, point, visible);
		region->granted |= rights;
	}
}

static int plan_paths(struct plan *plan, struct sbx_error *err)
{
	auto_cleanup(points_done) struct points points = { 0 };
	auto_free struct region *stack = NULL;
	int ret = points_collect(plan, &points, err);
	size_t depth = 0;

	if (ret)
		return ret;
	stack = calloc(points.count + 1, sizeof(*stack));
	if (!stack)
		return error_memory(err);
	stack[0] = (struct region){ "/", GROUND_HOST, .mask_step = NO_STEP };
	for (size_t i = 0; i < points.count; i++) {
		while (!path_is_within(points.items[i].path, stack[depth].path))
			depth--;
		stack[depth + 1] = stack[depth];
		plan_point(plan, &stack[++depth], &points.items[i]);
	}
	return 0;
}

static bool names_ports(const struct sbx_net_rule *range)
{
	return range->port_min > 1 || range->port_max < UINT16_MAX;
}

static void plan_range(struct plan *plan, const struct rule *rule, const struct sbx_net_rule *range)
{
	bool listens = rule->kind == RULE_NET_LISTEN;
	const char *why = NULL;

	if (rule->kind == RULE_NET_DENY)
		why = "Landlock cannot take destinations away";
	else if (!listens && !reach_is_wildcard(range))
		why = "Landlock knows ports, not addresses";
	else if (!listens && names_ports(range) && plan->host->landlock_abi < LANDLOCK_ABI_UDP)
		why = "this kernel's Landlock does not restrict UDP";
	if (why)
		plan_add_unenforced(plan, rule->text, rule->origin == ORIGIN_USER, why);
	if (rule->kind == RULE_NET_DENY)
		return;
	plan->header.flags &= ~SPEC_NO_INET;
	if (!listens && !names_ports(range))
		plan->header.flags |= SPEC_ANY_PORT;
	else
		spec_add_step(&plan->steps,
			      &(struct step){ STEP_PORT, listens ? PORT_BIND : PORT_CONNECT, 0,
					      range->port_min, range->port_max },
			      "/");
}

static void plan_host_network(struct plan *plan)
{
	const struct policy *policy = plan->policy;
	unsigned int abi = plan->host->landlock_abi;

	if (abi < LANDLOCK_ABI_SCOPES)
		plan_add_unenforced(
			plan, "net.mode: host", true,
			"this kernel's Landlock leaves the host's abstract unix sockets open");
	plan->header.flags |= SPEC_NO_INET;
	for_each_rule(rule, policy)
		for (size_t i = 0; i < rule->range_count; i++)
			plan_range(plan, rule, &rule->ranges[i]);
	if (plan->header.flags & SPEC_NO_INET)
		return;
	if (abi < LANDLOCK_ABI_UDP && !(plan->header.flags & SPEC_ANY_PORT))
		plan_add_unenforced(plan, "net.mode: host", true,
				    "this kernel's Landlock does not restrict UDP");
	plan_add_unenforced(plan, "net.listen: only the listed ports", false,
			    "a listener can still take a port that the kernel picks");
}

int plan_for_landlock(struct plan *plan, struct sbx_error *err)
{
	int ret = index_init(&plan->index, plan->policy) ? error_memory(err) : 0;

	plan->needs_table = plan->host->supervises && !(plan->flags & SBX_POLICY_NO_SUPERVISOR);
	if (!ret && plan->needs_table)
		grants_choose_level(plan);
	ret = ret ?: plan_paths(plan, err);
	if (!ret && plan->needs_table)
		grants_add_steps(plan);
	if (plan->policy->flags & SBX_TABLE_AUDIT && !plan->needs_table)
		plan_add_unenforced(
			plan, "mode: audit", true,
			"Landlock reports nothing and has no supervisor, so the rules can "
			"only be enforced");
	else if (plan->policy->flags & SBX_TABLE_AUDIT && plan->policy->flags & SBX_TABLE_HOST_NET)
		plan_add_unenforced(
			plan, "mode: audit", true,
			"on the host's network, Landlock can only enforce the network's rules");
	if (plan->policy->flags & SBX_TABLE_NO_SOCKETS && !plan->needs_table)
		plan_add_unenforced(plan, DENIAL_OWN_SOCKETS_RULE, true,
				    "Landlock cannot refuse every kind, and has no supervisor");
	if (plan->policy->flags & SBX_TABLE_HOST_NET)
		plan_host_network(plan);
	if (plan->host->landlock_abi < LANDLOCK_ABI_UNIX)
		plan_add_unenforced(plan, "net.unix: only the listed sockets", false,
				    "this kernel's Landlock leaves sockets outside " SOCKETS_FOLDER
				    " and the private folders open");
	return ret;
}
