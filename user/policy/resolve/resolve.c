// SPDX-License-Identifier: MIT
/* From a policy's files to struct policy. */
#include <string.h>

#include "base/path.h"
#include "policy/agents/agents.h"
#include "policy/implied/aliases.h"
#include "policy/implied/caches.h"
#include "policy/implied/case_folding.h"
#include "policy/implied/git.h"
#include "policy/implied/homes.h"
#include "policy/implied/image.h"
#include "policy/implied/links.h"
#include "policy/implied/loader.h"
#include "policy/implied/nested.h"
#include "policy/implied/settings.h"
#include "policy/implied/storage.h"
#include "policy/pattern.h"
#include "policy/read/layers.h"
#include "policy/read/schema.h"
#include "policy/read/tools.h"
#include "policy/resolve/environment.h"
#include "policy/resolve/http.h"
#include "policy/resolve/narrow.h"
#include "policy/resolve/required.h"
#include "policy/resolve/secrets.h"
#include "policy/rule.h"

/* What a policy's resolution shares with those of the policies that it is within. */
struct family {
	struct view *view;
	size_t members;
};

/* Those of one policy. They borrow its view. */
struct parents {
	struct policy *items[POLICY_CEILINGS_MAX];
	size_t count;
};

static int resolve_workspace(struct policy *policy, const char *given, struct sbx_error *err)
{
	auto_free char *path = path_absolute(given ?: "");
	struct view_stat st;

	if (!path)
		return error_system(err, errno, "cannot find the current directory");
	if (given && !*given)
		return error_set(err, SBX_ERR_INVALID, "the workspace's path is empty");
	policy->workspace = view_resolve(policy->view, path);
	if (!policy->workspace || view_lstat(policy->view, policy->workspace, &st))
		return view_check(policy->view, err);
	if (!st.type)
		return error_set(err, SBX_ERR_NOT_FOUND,
				 "the workspace %s does not exist or cannot be reached", path);
	if (!S_ISDIR(st.type))
		return error_set(err, SBX_ERR_INVALID, "the workspace %s is not a folder", path);
	return 0;
}

static bool setting_is(const struct layers *layers, const char *section, const char *key,
		       const char *text)
{
	struct json_object *value = layers_get(layers, section, key, NULL);

	return value && !strcmp(json_object_get_string(value), text);
}

static bool reads_system(const struct layers *layers)
{
	return setting_is(layers, "fs", "read_system", "true");
}

static bool has_preset(const struct layers *layers)
{
	for (size_t i = 0; i < layers->count; i++)
		if (layers->items[i].preset)
			return true;
	return false;
}

static bool needs_proxy(const struct layers *layers, const struct policy *policy)
{
	const uint32_t flags = policy->flags;
	bool opens = flags & SBX_TABLE_AUDIT || policy->asks;

	for (size_t i = 0; i < layers->rule_count; i++)
		opens |= layers->rules[i].kind == RULE_NET_ALLOW ||
			 layers->rules[i].kind == RULE_NET_LISTEN ||
			 layers->rules[i].kind == RULE_SECRET;
	return opens && !(flags & SBX_TABLE_HOST_NET);
}

static int resolve_settings(struct policy *policy, const struct layers *layers,
			    const struct parents *parents, struct sbx_error *err)
{
	if (setting_is(layers, NULL, "mode", "audit"))
		policy->flags |= SBX_TABLE_AUDIT;
	if (setting_is(layers, "net", "mode", "host"))
		policy->flags |= SBX_TABLE_HOST_NET;
	for (size_t i = 0; i < parents->count; i++)
		policy->flags &= parents->items[i]->flags;
	if (layers_get(layers, "exec", "allow", NULL))
		policy->flags |= SBX_TABLE_EXEC_ALLOW;
	if (setting_is(layers, "net", "own_sockets", "false"))
		policy->flags |= SBX_TABLE_NO_SOCKETS;
	if (setting_is(layers, "net", "direct", "false"))
		policy->flags |= SBX_TABLE_NOT_DIRECT;
	if (needs_proxy(layers, policy))
		policy->flags |= SBX_TABLE_PROXY;
	for (enum limit_kind kind = 0; kind < LIMIT_KINDS; kind++) {
		const struct layer *from = NULL;
		struct json_object *value =
			layers_get(layers, "limits", schema_limits[kind].key, &from);
		int ret;

		if (!value)
			continue;
		ret = schema_limit_value(kind, value, &policy->limits[kind].value, err);
		if (ret)
			return ret;
		policy->limits[kind].preset = from->preset;
	}
	return 0;
}

/* One that a policy is within decides, unless it leaves the choice open. */
static int resolve_isolation(struct policy *policy, const struct layers *layers,
			     const struct parents *parents, struct sbx_error *err)
{
	const char *name = json_object_get_string(layers_get(layers, NULL, "isolation", NULL));

	policy->isolation = name ? isolation_find(name) : ISOLATION_PROCESS;
	for (size_t i = 0; i < parents->count; i++) {
		const struct policy *parent = parents->items[i];

		if (parent->isolation && policy->isolation &&
		    parent->isolation != policy->isolation)
			return error_set(err, SBX_ERR_INVALID,
					 "isolation: it is \"%s\", but %s requires \"%s\"",
					 isolation_names[policy->isolation], parent->name,
					 isolation_names[parent->isolation]);
		policy->isolation = policy->isolation ?: parent->isolation;
	}
	return 0;
}

/*
 * Likewise. A pull reaches the network and reads files from outside any sandbox, so a policy that
 * is within another cannot cause one of its own choice.
 */
static int resolve_image(struct resolver *resolver, const struct layers *layers,
			 const struct parents *parents)
{
	struct policy *policy = resolver->policy;
	const struct policy *chooser = NULL;

	for (size_t i = 0; i < parents->count; i++)
		if (parents->items[i]->image)
			chooser = parents->items[i];
	policy->may_pull = chooser ? chooser->may_pull && parents->count == 1 : !parents->count;
	if (!chooser)
		return layers_image(layers, resolver->origin ?: policy->workspace, &policy->image,
				    resolver->err);
	policy->image = strdup(chooser->image);
	return policy->image ? 0 : error_memory(resolver->err);
}

/*
 * The exception lies inside the denied folder, which may have to be made. So the deny covers the
 * folder's contents, and a guard rule covers the folder itself.
 */
static int let_folder_be_made(struct resolver *resolver, struct rule *rule)
{
	struct policy *policy = resolver->policy;
	struct rule *guard = policy_add_rule(policy, RULE_GUARD, ORIGIN_IMPLIED, "%s", rule->text);
	int ret = guard ? 0 : -ENOMEM;

	for (size_t i = 0; !ret && i < guard[-1].except_count; i++)
		ret = patterns_add(&guard->excepts, &guard->except_count,
				   guard[-1].excepts[i].prefix, NULL);
	for (size_t i = 0; !ret && i < guard[-1].pattern_count; i++) {
		struct pattern *pattern = &guard[-1].patterns[i];

		ret = patterns_add(&guard->patterns, &guard->pattern_count, pattern->prefix, NULL);
		pattern->glob = strdup("*");
		if (!pattern->glob)
			ret = -ENOMEM;
	}
	return ret ? error_memory(resolver->err) : 0;
}

static bool starts_at_workspace(const char *text)
{
	enum anchor anchor = pattern_take_anchor(&text);

	return anchor == ANCHOR_WORKSPACE || (anchor == ANCHOR_NONE && *text != '/');
}

/*
 * Where only one of a deny and its exception moves with the workspace, the choice of workspace
 * must not cancel the deny: "~/work" except "$WORKSPACE" still holds for a run in "~".
 */
static int add_except(struct resolver *resolver, struct rule *rule, const char *denied,
		      const char *text)
{
	size_t first = rule->except_count;
	int ret = resolver_add_except(resolver, rule, text);

	if (starts_at_workspace(denied) != starts_at_workspace(text))
		rule_drop_excepts_above(rule, first);
	return ret;
}

static int resolve_rule(struct resolver *resolver, const struct written_rule *written)
{
	const struct rule_info *info = &rule_infos[written->kind];
	struct json_object *excepts = jsonc_get(written->item, "except");
	const char *text = schema_rule_text(written->item);
	struct policy *policy = resolver->policy;
	struct rule *rule = policy_add_rule(policy, written->kind, layer_origin(written->layer),
					    "%s.%s: %s", info->section, info->key, text);
	int ret;

	if (!rule)
		return error_memory(resolver->err);
	if (!rule_has_paths(rule->kind))
		return policy_set_destination(policy, rule, text, resolver->err);
	if (rule->origin == ORIGIN_PRESET && rule->kind == RULE_WRITE &&
	    path_is_within(text, "~/" CACHES_BELOW_HOME)) {
		rule->origin = ORIGIN_CACHE;
		if (!policy->image)
			return caches_add_pattern(resolver, rule);
		rule_done(&policy->rules[--policy->rule_count]);
		return 0;
	}
	if (rule->kind == RULE_EXEC_DENY)
		policy->flags |= SBX_TABLE_EXEC_DENY;
	ret = resolver_add_pattern(resolver, rule, text);
	for (size_t i = 0; !ret && i < jsonc_count(excepts); i++)
		ret = add_except(resolver, rule, text,
				 json_object_get_string(jsonc_item(excepts, i)));
	if (!ret && rule->origin != ORIGIN_USER && !rule->pattern_count)
		rule_done(&policy->rules[--policy->rule_count]);
	else if (!ret && json_object_get_boolean(jsonc_get(written->item, "links")))
		ret = links_add_rule(resolver);
	else if (!ret && rule->origin != ORIGIN_USER && rule->kind == RULE_DENY_WRITE && excepts)
		ret = let_folder_be_made(resolver, rule);
	return ret;
}

/* Whoever drops a preset's deny on something in the closed home folder means to read that. */
static int grant_dropped(struct resolver *resolver, const struct written_rule *written)
{
	const char *text = schema_rule_text(written->item);
	struct rule *rule;

	if (!written->layer->preset || written->kind != RULE_DENY_READ || *text != '~')
		return 0;
	rule = policy_add_rule(resolver->policy, RULE_READ, ORIGIN_IMPLIED,
			       "fs.read: %s (its deny is dropped)", text);
	return rule ? resolver_add_pattern(resolver, rule, text) : error_memory(resolver->err);
}

/* The user's rules come first, because a denial names the rule with the lowest number. */
static int resolve_rules(struct resolver *resolver, const struct layers *layers)
{
	enum {
		NOTE_WRITABLE,
		OWN_RULES,
		PRESET_RULES
	};

	for (int pass = NOTE_WRITABLE; pass <= PRESET_RULES; pass++) {
		for (size_t i = 0; i < layers->rule_count; i++) {
			const struct written_rule *rule = &layers->rules[i];
			int adding_pass = rule->layer->preset ? PRESET_RULES : OWN_RULES;
			int ret = 0;

			if (pass == NOTE_WRITABLE && rule->kind == RULE_WRITE)
				ret = resolver_note_writable(resolver,
							     schema_rule_text(rule->item));
			if (pass == adding_pass && !rule->dropped) {
				if (rule->kind == RULE_NET_HTTP)
					ret = http_add_rule(resolver, rule);
				else if (rule->kind != RULE_SECRET)
					ret = resolve_rule(resolver, rule);
			}
			if (pass == PRESET_RULES && rule->dropped && reads_system(layers))
				ret = grant_dropped(resolver, rule);
			if (ret) {
				written_rule_blame(rule, resolver->err);
				return ret;
			}
		}
	}
	return 0;
}

static int protect_all(struct resolver *resolver, const struct buffer *paths, const char *reason)
{
	int ret = 0;

	for (size_t at = 0; !ret && paths && at < paths->size; at += strlen(paths->data + at) + 1)
		ret = resolver_protect(resolver, RULE_DENY_WRITE, paths->data + at, reason);
	return ret;
}

static int for_named_presets(struct resolver *resolver, const struct layers *layers,
			     int (*step)(struct resolver *resolver, const char *preset))
{
	int ret = 0;

	for (size_t i = 0; !ret && i < layers->count; i++)
		if (layers->items[i].by_name)
			ret = step(resolver, layers->items[i].label);
	return ret;
}

static int add_implied_rules(struct resolver *resolver, const struct layers *layers,
			     const struct policy_request *request)
{
	const struct git_options git = {
		.anywhere = setting_is(layers, "fs", "protect_git", "anywhere"),
		.allow_config = setting_is(layers, "fs", "allow_git_config", "true"),
	};
	int depth = json_object_get_int(layers_get(layers, "fs", "protect_depth", NULL));
	int ret = protect_all(resolver, &layers->files, "a policy file");

	ret = ret ?: protect_all(resolver, request->protect, "the caller's settings");
	if (!ret && reads_system(layers))
		ret = homes_add_rules(resolver);
	ret = ret ?: for_named_presets(resolver, layers, agents_add_rules);
	if (!ret && (git.anywhere || setting_is(layers, "fs", "protect_git", "true")))
		ret = git_add_rules(resolver, &git);
	ret = ret ?: nested_add_rules(resolver, depth, git.allow_config);
	if (!ret && resolver->policy->flags & SBX_TABLE_EXEC_ALLOW && !resolver->policy->image)
		ret = loader_add_rule(resolver);
	ret = ret ?: storage_add_rules(resolver);
	if (!ret && (has_preset(layers) || reads_system(layers)))
		ret = settings_add_rules(resolver, reads_system(layers));
	ret = ret ?: aliases_add(resolver);
	return ret ?: folding_apply(resolver);
}

static void parents_done(struct parents *parents)
{
	while (parents->count)
		policy_free(parents->items[--parents->count]);
}

static int resolve(const struct policy_request *request, struct json_object *in_place,
		   struct family *family, struct policy **out, struct sbx_error *err);

static int resolve_parent(struct policy_request request, const struct layer *layer,
			  struct json_object *item, struct family *family, struct policy **out,
			  struct sbx_error *err)
{
	bool in_place = json_object_is_type(item, json_type_object);
	auto_free char *path = NULL;

	if (++family->members > POLICY_PARENTS_MAX)
		return error_set(err, SBX_ERR_LIMIT, "more than %d policies, or a cycle",
				 POLICY_PARENTS_MAX);
	request.reference = in_place ? "within" : json_object_get_string(item);
	if (policy_is_file(request.reference) && !layer->real)
		return error_set(err, SBX_ERR_INVALID, "only a file can name a file");
	if (policy_is_file(request.reference))
		request.reference = path = layer_locate(layer, request.reference, family->view);
	if (!request.reference)
		return error_memory(err);
	return resolve(&request, in_place ? item : NULL, family, out, err);
}

static int resolve_parents(const struct policy_request *request, const struct layers *layers,
			   struct family *family, struct parents *parents, struct sbx_error *err)
{
	for (const struct layer *layer = layers->items; layer < layers->items + layers->count;
	     layer++) {
		struct json_object *list = layer_get(layer, NULL, "within");
		bool outermost = !family->members;

		for (size_t i = 0; i < jsonc_count(list); i++) {
			struct policy *parent = NULL;
			int ret = resolve_parent(*request, layer, jsonc_item(list, i), family,
						 &parent, err);

			if (ret && (outermost || family->members <= POLICY_PARENTS_MAX))
				error_prefix(err, "%s:%u: within", layer->label,
					     jsonc_line(jsonc_item(list, i)));
			if (ret)
				return ret;
			parents->items[parents->count++] = parent;
		}
	}
	return 0;
}

/* A deny of a whole folder is not repeated in a copy of it, which would so lift the deny. */
static int check_origin(const struct policy *required, const char *workspace, const char *origin,
			struct sbx_error *err)
{
	struct decision decision;

	if (!origin || !strcmp(origin, workspace))
		return 0;
	policy_decide(required, origin, &decision);
	if (!(decision.denied & SBX_RIGHT_READ))
		return 0;
	return error_set(err, SBX_ERR_FORBIDDEN, "%s is denied, so it cannot be copied", origin);
}

/* No policy that a user has loaded can stand in for one that it names. */
static int resolve_required(struct policy_request request, struct family *family,
			    struct policy *policy, struct parents *parents, struct sbx_error *err)
{
	int ret = required_find(family->view, err);

	if (ret <= 0)
		return ret;
	request.reference = SBX_REQUIRED_POLICY;
	request.fetch = NULL;
	family->members = 1;
	ret = resolve(&request, NULL, family, &parents->items[parents->count], err);
	ret = ret
		      ?: check_origin(parents->items[parents->count++], policy->workspace,
				      request.origin, err);
	if (ret)
		error_prefix(err, "the administrator's policy");
	policy->has_required = true;
	return ret;
}

static int narrow(struct policy *policy, const struct layers *layers, const struct parents *parents,
		  struct sbx_error *err)
{
	/*
	 * In host mode "*" allows more than in a private network, until a parent with one narrows
	 * it.
	 */
	uint32_t host = setting_is(layers, "net", "mode", "host") ? SBX_TABLE_HOST_NET : 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < parents->count; i++) {
		uint32_t own_flags = policy->flags | host;

		policy->flags = narrow_flags(policy->flags, parents->items[i]->flags);
		ret = policy_narrow(policy, own_flags, parents->items[i], err);
		host &= parents->items[i]->flags;
	}
	return ret;
}

static int fill(struct policy *policy, const struct policy_request *request,
		const struct layers *layers, struct family *family, struct sbx_error *err)
{
	auto_cleanup(resolver_done) struct resolver resolver = { policy, family->view, err };
	auto_cleanup(parents_done) struct parents parents = { 0 };
	int ret = resolve_workspace(policy, request->workspace, err);
	bool outermost = !family->members;

	resolver.origin = request->origin;
	policy->asks = request->asks && outermost;
	ret = ret ?: resolve_parents(request, layers, family, &parents, err);
	if (!ret && outermost)
		ret = resolve_required(*request, family, policy, &parents, err);
	ret = ret ?: resolve_settings(policy, layers, &parents, err);
	ret = ret ?: resolve_isolation(policy, layers, &parents, err);
	ret = ret ?: resolve_image(&resolver, layers, &parents);
	ret = ret ?: environment_resolve(&resolver, layers);
	if (!ret && outermost && policy->image)
		ret = image_find(&resolver, request);
	ret = ret ?: resolve_rules(&resolver, layers);
	ret = ret ?: secrets_add_rules(policy, layers, err);
	ret = ret ?: add_implied_rules(&resolver, layers, request);
	ret = ret ?: tools_resolve(layers, &policy->tools, err);
	ret = ret ?: narrow(policy, layers, &parents, err);
	if (!ret && policy->flags & SBX_TABLE_NOT_DIRECT && policy->flags & SBX_TABLE_HOST_NET)
		ret = error_set(err, SBX_ERR_INVALID,
				"net.direct: on the host's network, every connection is direct");
	if (!ret && outermost && has_preset(layers))
		ret = caches_fit(&resolver) ?: for_named_presets(&resolver, layers, agents_fit);
	if (!ret && outermost)
		ret = environment_note_proxies(&resolver);
	if (!ret && policy->root)
		ret = image_fit_rules(&resolver);
	for (; policy->asks && parents.count; parents.count--)
		policy->ceilings[parents.count - 1] = parents.items[parents.count - 1];
	return ret;
}

/* The result has no view. */
static int resolve(const struct policy_request *request, struct json_object *in_place,
		   struct family *family, struct policy **out, struct sbx_error *err)
{
	auto_policy struct policy *policy = calloc(1, sizeof(*policy));
	auto_layers struct layers layers = { 0 };
	int ret;

	if (!policy)
		return error_memory(err);
	policy->view = family->view;
	ret = in_place ? layers_load_object(&layers, request, in_place, family->view, err)
		       : layers_load(&layers, request, family->view, err);
	ret = ret ?: fill(policy, request, &layers, family, err);
	policy->view = NULL;
	ret = ret ?: view_check(family->view, err);
	if (ret)
		return ret;
	policy->name = take_ptr(&layers.name);
	*out = take_ptr(&policy);
	return 0;
}

int policy_resolve(const struct policy_request *request, struct policy **out, struct sbx_error *err)
{
	struct family family = { view_new() };
	struct policy_request named = *request;
	int ret;

	if (!family.view)
		return error_memory(err);
	named.reference = named.reference ?: SBX_DEFAULT_POLICY;
	ret = resolve(&named, NULL, &family, out, err);
	if (ret)
		view_free(family.view);
	else
		(*out)->view = family.view;
	return ret;
}
