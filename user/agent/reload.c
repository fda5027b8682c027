// SPDX-License-Identifier: MIT
#include "agent/reload.h"

#include <string.h>

#include <sbx_table.h>

#include "agent/lease.h"
#include "base/path.h"
#include "base/system.h"

#define PLAIN_FLAGS (SPEC_HOST_NET | SPEC_PROXY | SPEC_LISTENS | SPEC_OVERLAY)
#define COMPARISONS_MAX 1000000
#define KIND(kind) (1U << (kind))

/* Even root changes only its own sandboxes, since their owner must resolve the policy.
 * A null WORKSPACE stands for any. */
static struct lease *next_target(const struct peer *peer, const struct lease *after,
				 const char *policy, const char *workspace)
{
	struct lease *lease = after ? after->by_id.next : peer->agent->leases;

	while (lease && !(lease_is_live(lease) && lease->instance->terms.loaded &&
			  lease->subject.uid == peer->identity.uid &&
			  !strcmp(lease->subject.policy, policy) &&
			  (!workspace || !strcmp(lease->instance->config->workspace, workspace))))
		lease = lease->by_id.next;
	return lease;
}

int reload_serve_targets(void *owner, struct message *request, struct sbx_error *err)
{
	const char *policy = field_text(request->json, "policy");
	struct json_object *workspaces = json_object_new_object();
	struct peer *peer = owner;

	for (struct lease *lease = NULL;
	     workspaces && (lease = next_target(peer, lease, policy, NULL));) {
		const char *workspace = lease->instance->config->workspace;
		struct json_object *ids;

		if (!json_object_object_get(workspaces, workspace))
			json_object_object_add(workspaces, workspace, json_object_new_array());
		ids = json_object_object_get(workspaces, workspace);
		if (ids)
			json_object_array_add(ids, json_object_new_string(lease->subject.sandbox));
	}
	return channel_send_list(peer->channel, request->json, workspaces, err);
}

static struct json_object *describe_owner(const struct store *store, const struct lease *lease)
{
	const struct identity *identity = &lease->instance->config->identity;
	struct json_object *json = json_object_new_object(), *groups = json_object_new_array();

	for (size_t i = 0; groups && i < identity->group_count; i++)
		json_object_array_add(groups, json_object_new_uint64(identity->groups[i]));
	field_set_text(json, "sandbox", lease->subject.sandbox);
	field_set_number(json, "uid", identity->uid);
	field_set_number(json, "gid", identity->gid);
	field_set(json, "groups", groups);
	field_set_flag(json, "shadowed",
		       !store_is_roots(store, identity->uid, lease->subject.policy));
	return json;
}

int reload_serve_owners(void *owner, struct message *request, struct sbx_error *err)
{
	const char *policy = field_text(request->json, "policy");
	struct json_object *list = json_object_new_array();
	struct peer *peer = owner;

	for (struct lease *lease = peer->agent->leases; list && lease && !peer->identity.uid;
	     lease = lease->by_id.next)
		if (lease_is_live(lease) && lease->subject.uid && lease->subject.policy_is_roots &&
		    !strcmp(lease->subject.policy, policy))
			json_object_array_add(list, describe_owner(&peer->agent->store, lease));
	return channel_send_list(peer->channel, request->json, list, err);
}

static const struct step *next_of(const struct spec *spec, const struct step *step,
				  unsigned int kinds)
{
	while ((step = spec_next_step(spec, step)) && !(KIND(step->kind) & kinds))
		;
	return step;
}

/* In an overlay, the old step does not say which file it means. */
static bool is_same(const struct step *old, const struct step *new)
{
	return old->kind == new->kind && old->flags == new->flags &&
	       !strcmp(old->path, new->path) &&
	       (!old->device || (old->device == new->device && old->inode == new->inode));
}

static bool steps_differ(const struct spec *old, const struct spec *new, unsigned int kinds)
{
	const struct step *a = next_of(old, NULL, kinds), *b = next_of(new, NULL, kinds);

	while (a && b && is_same(a, b)) {
		a = next_of(old, a, kinds);
		b = next_of(new, b, kinds);
	}
	return a || b;
}

static bool is_mask(const struct step *step)
{
	return step->kind == STEP_HIDE || (step->kind == STEP_SHOW && step->flags & SHOW_NOEXEC);
}

/*
 * Whether TO has every step of FROM that is of those KINDS and that SELECT accepts. Both are sorted
 * by path.
 */
static bool keeps_steps(const struct spec *from, const struct spec *to, unsigned int kinds,
			bool (*select)(const struct step *step))
{
	const struct step *found = next_of(to, NULL, kinds);

	for (const struct step *step = NULL; (step = next_of(from, step, kinds));) {
		while (select(step) && found &&
		       !(select(found) && !strcmp(found->path, step->path)))
			found = next_of(to, found, kinds);
		if (select(step) && !found)
			return false;
	}
	return true;
}

static bool is_shown(const struct step *step)
{
	return !is_mask(step);
}

static bool grants_exec(const struct step *step)
{
	return step->flags & SBX_RIGHT_EXEC;
}

static bool grants_reading(const struct step *step)
{
	return step->kind == STEP_OMIT || step->flags & SBX_RIGHT_READ;
}

static bool same_steps(const struct spec *old, const struct spec *new, unsigned int kinds,
		       bool (*select)(const struct step *step))
{
	return keeps_steps(old, new, kinds, select) && keeps_steps(new, old, kinds, select);
}

static bool is_bounded_by(const struct step *step, const struct step *bound)
{
	return bound && bound->kind == STEP_BOUND && bound->flags == step->flags &&
	       path_is_within(step->path, bound->path);
}

/* Each search starts where the last one ended, and all together have a limit. */
static bool stays_in_bounds(const struct spec *old, const struct spec *new)
{
	const struct step *bound = NULL;
	size_t budget = COMPARISONS_MAX;

	for (const struct step *step = NULL; (step = next_of(new, step, KIND(STEP_BOUND)));) {
		const struct step *first = bound;

		while (!is_bounded_by(step, bound)) {
			bound = spec_next_step(old, bound);
			if (bound == first || !budget--)
				return false;
		}
	}
	return true;
}

/*
 * For a supervised sandbox, which gets the new table: adds to FIXED what Landlock and the mounts
 * keep unchanged. Returns the new end of FIXED.
 */
static const char **find_unsupervised(const struct spec *old, const struct spec *new,
				      const char **fixed)
{
	const unsigned int mounts = KIND(STEP_SHOW) | KIND(STEP_HIDE);
	uint32_t flags = old->header->flags ^ new->header->flags;

	if (!(old->header->flags & SPEC_SUPERVISE_READS) &&
	    (flags & SPEC_SUPERVISE_READS ||
	     !same_steps(old, new, KIND(STEP_GRANT) | KIND(STEP_OMIT), grants_reading)))
		*fixed++ =
			"the rules for reading, which are Landlock's unless it starts with --explain";
	if (!stays_in_bounds(old, new))
		*fixed++ = "grants to write or connect outside the folders that it started with";
	if (flags & (SPEC_EXEC_ALLOW | SPEC_NO_INET | SPEC_ANY_PORT) ||
	    !same_steps(old, new, KIND(STEP_GRANT), grants_exec) ||
	    steps_differ(old, new, KIND(STEP_PORT)))
		*fixed++ =
			"exec.allow and the host network's rules, which Landlock fixes at the start";
	if (!keeps_steps(old, new, mounts, is_mask))
		*fixed++ = "the mounts that cover denied folders and programs";
	return fixed;
}

static bool is_supervised(const struct spec *spec)
{
	return (spec->header->flags & (SPEC_SUPERVISED | SPEC_REVIEWS_ONLY)) == SPEC_SUPERVISED;
}

/* Fills FIXED with what stays as it is, and returns whether all rules hold nonetheless. */
static bool find_fixed(const struct spec *old, const struct spec *new, const char **fixed)
{
	uint32_t flags = old->header->flags ^ new->header->flags;
	bool steps = steps_differ(
		old, new,
		~(KIND(STEP_FORWARD) | KIND(STEP_OVERLAY) | KIND(STEP_LAYER) | KIND(STEP_MODULES)));
	bool supervised = is_supervised(old) && is_supervised(new);
	bool by_bpf = new->header->table_size && !is_supervised(new);

	if (memcmp(&old->header->limits, &new->header->limits, sizeof(struct spec_limits)) != 0)
		*fixed++ = "limits";
	if (steps_differ(old, new, KIND(STEP_MODULES)))
		*fixed++ = "limits.fuel, and whether only modules run";
	if (flags & new->header->flags & SPEC_PROXY)
		*fixed++ = "net.allow and net.listen, since it started with a closed network";
	else if (steps_differ(old, new, KIND(STEP_FORWARD)))
		*fixed++ = "net.listen, and which localhost ports can lead to the host";
	if ((by_bpf && steps) || (supervised && !keeps_steps(new, old, KIND(STEP_SHOW), is_shown)))
		*fixed++ = "which paths show inside the private folders";
	if (supervised)
		return find_unsupervised(old, new, fixed) == fixed;
	if (by_bpf || !(steps || flags & ~PLAIN_FLAGS))
		return true;
	*fixed = "the file, exec and host-network rules, which Landlock fixes at the start";
	return false;
}

/* An image's table grants all but the host's paths in it, and must meet no other tree. */
static bool roots_differ(const struct spec *old, const struct spec *new)
{
	return (old->header->flags ^ new->header->flags) & SPEC_IMAGE ||
	       steps_differ(old, new, KIND(STEP_IMAGE) | KIND(STEP_HOST));
}

static struct json_object *reload(struct lease *lease, const struct spec *spec)
{
	struct json_object *outcome = json_object_new_object();
	const char *fixed[10] = { NULL };
	bool whole = false;
	struct sbx_error err;

	if ((lease->instance->spec->header->flags ^ spec->header->flags) & SPEC_HOST_NET)
		fixed[0] = "net.mode, and with it all rules";
	else if (roots_differ(lease->instance->spec, spec))
		fixed[0] = "the image and the host's paths in it, and with them all rules";
	else if ((lease->instance->spec->header->flags ^ spec->header->flags) & SPEC_VM)
		fixed[0] = "isolation, and with it all rules";
	else if (instance_revise(lease->instance, spec, &err))
		field_set_text(outcome, "error", err.message);
	else
		whole = find_fixed(lease->instance->spec, spec, fixed);
	field_set_text(outcome, "sandbox", lease->subject.sandbox);
	field_set_flag(outcome, "changed", whole);
	field_set_flag(outcome, "proxy", lease->instance->spec->header->flags & SPEC_PROXY);
	field_set_flag(outcome, "supervisor",
		       lease->instance->spec->header->flags & SPEC_SUPERVISED);
	field_set_texts(outcome, "fixed", fixed);
	return outcome;
}

int reload_serve(void *owner, struct message *request, struct sbx_error *err)
{
	const char *workspace = field_text(request->json, "workspace");
	const char *policy = field_text(request->json, "policy");
	auto_cleanup(spec_done) struct spec spec = { 0 };
	struct json_object *outcomes;
	struct peer *peer = owner;
	struct agent *agent = peer->agent;
	int ret = spec_read(&spec, request->fd_count ? request->fds[0] : -1, err);

	ret = ret ?: agent->enforcer->ops->accept(&spec, err);
	ret = ret ?: pool_admit_spec(&agent->pool, &peer->identity, &spec, err);
	ret = ret ?: policy_name_check(policy, err);
	if (ret)
		return ret;
	outcomes = json_object_new_array();
	for (struct lease *lease = NULL;
	     outcomes && (lease = next_target(peer, lease, policy, workspace));) {
		json_object_array_add(outcomes, reload(lease, &spec));
		/*
		 * The user may have loaded a policy of their own under root's name since. The mark
		 * never comes back, because no change is sure to replace all of that policy's
		 * rules.
		 */
		lease->instance->terms.roots = lease->subject.policy_is_roots &=
			store_is_roots(&agent->store, peer->identity.uid, policy);
		instance_record_terms(lease->instance);
	}
	history_add_policy(&agent->history,
			   &(struct policy_change){ clock_wall_us(), peer->identity.uid, policy,
						    .live = true, .size = spec.bytes.size });
	/* Reports that name an old table must be read before it goes. */
	agent->enforcer->ops->settle(agent->enforcer);
	leases_collect_denials(agent, true);
	agent->enforcer->ops->prune(agent->enforcer);
	return channel_send_list(peer->channel, request->json, outcomes, err);
}
