// SPDX-License-Identifier: MIT
/*
 * A policy is refused with a reason, or else means the same once it is folded and read again. An
 * input is a policy file, and may go on after a line "---" with the file base.json beside it.
 */
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "policy/policy.h"
#include "rules/reach.h"
#include "support/fence.h"
#include "support/target.h"
#include "tests/support/files.h"

#define PRESETS "user/presets"
#define SEPARATOR "\n---\n"
#define IMPLIED_BY_FILE "a policy file"

static char *workspace, *own_path, *base_path;

static void put_link(const char *name, const char *target)
{
	auto_free char *path = scratch_path(name);

	require(!symlink(target, path));
}

static void furnish(void)
{
	auto_free char *home = scratch_path("home");
	auto_free char *hooks = scratch_path("w/.git/hooks");

	workspace = scratch_path("w");
	own_path = scratch_path("own.json");
	base_path = scratch_path("base.json");
	require(!file_make_dirs(home, 0700) && !file_make_dirs(hooks, 0700));
	require(!setenv("HOME", home, 1));
	put_link("home/link", "../w");
	put_link("w/link", "../home");
	put_link("w/loop", "loop");
}

static void put_file(const char *path, const void *data, size_t size)
{
	/* Some file systems write a file out when it is truncated. */
	unlink(path);
	require(!put_bytes(path, data, size, 0600));
}

static void put_input(const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size, *cut = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
	const uint8_t *base = cut ? cut + strlen(SEPARATOR) : end;

	put_file(own_path, data, (cut ?: end) - data);
	put_file(base_path, base, end - base);
}

static bool rules_are_equal(const struct rule *a, const struct rule *b)
{
	return a->kind == b->kind && a->origin == b->origin && !strcmp(a->text, b->text) &&
	       a->pattern_count == b->pattern_count && a->except_count == b->except_count &&
	       a->range_count == b->range_count;
}

/* Folding may reorder the rules, and leaves no file to protect. */
NOT_GUIDING static void require_rules(const struct policy *of, const struct policy *in)
{
	for (size_t number = 0; number < of->rule_count; number++) {
		const struct rule *rule = &of->rules[number];
		bool found = rule->origin != ORIGIN_USER && strstr(rule->text, IMPLIED_BY_FILE);

		for (size_t i = 0; !found && i < in->rule_count; i++)
			found = rules_are_equal(rule, &in->rules[i]);
		require(found);
	}
}

static void require_texts(char *const *of, char *const *in)
{
	for (; *of; of++) {
		char *const *other = in;

		while (*other && strcmp(*other, *of) != 0)
			other++;
		require(*other);
	}
}

static void require_within(const struct policy *a, const struct policy *b)
{
	require(a->flags == b->flags);
	for (int kind = 0; kind < LIMIT_KINDS; kind++)
		require(a->limits[kind].value == b->limits[kind].value &&
			a->limits[kind].preset == b->limits[kind].preset);
	require_rules(a, b);
	require_texts(a->env_pass, b->env_pass);
	require_texts(a->env_set, b->env_set);
}

/* What a client goes on to do with it, but for compiling, which has a target of its own. */
static void use(const struct policy *policy)
{
	static char *const caller[] = { "PATH=/bin", "CARGO_HOME=/c", "LC_ALL=C", NULL };
	auto_json struct json_object *network = policy_network(policy, false);
	auto_cleanup(reach_done) struct reach reach = { 0 };
	auto_free char **environment = NULL;
	uint8_t digest[POLICY_DIGEST_SIZE];
	struct decision decision;

	policy_digest(policy, digest);
	policy_decide(policy, own_path, &decision);
	require(decision.denied & SBX_RIGHT_WRITE);
	require(!policy_environment(policy, caller, NULL, &environment, NULL));
	require(!reach_read(&reach, network, NULL));
}

static int fetch(void *folded, const char *name, struct buffer *text, struct sbx_error *err)
{
	buffer_add_text(text, folded);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_policy struct policy *policy = NULL;
	auto_policy struct policy *again = NULL;
	auto_buffer struct buffer folded = { 0 };
	struct sbx_error err = { 0 };

	if (!workspace)
		furnish();
	put_input(data, size);
	if (policy_resolve(&(struct policy_request){ own_path, workspace, PRESETS }, &policy,
			   &err)) {
		require(err.code && err.code != SBX_ERR_INTERNAL && err.message[0]);
		return 0;
	}
	use(policy);
	require(!policy_fold(own_path, PRESETS, &folded, NULL, NULL));
	require(!policy_resolve(
		&(struct policy_request){ "loaded", workspace, PRESETS, fetch, folded.data },
		&again, NULL));
	require_within(policy, again);
	require_within(again, policy);
	return 0;
}
