// SPDX-License-Identifier: MIT
#include "policy/policy.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "policy/root.h"
#include "policy/rule.h"
#include "policy/view.h"

static void strings_free(char **strings)
{
	for (size_t i = 0; strings && strings[i]; i++)
		free(strings[i]);
	free(strings);
}

const char *const isolation_names[ISOLATION_KINDS] = { "process", "vm", "wasm" };

enum isolation isolation_find(const char *name)
{
	enum isolation kind = 0;

	while (kind < ISOLATION_KINDS && strcmp(name, isolation_names[kind]) != 0)
		kind++;
	return kind;
}

static void root_free(struct policy_root *root)
{
	if (!root)
		return;
	free(root->store);
	free(root->folder);
	json_object_put(root->record);
	buffer_done(&root->host_paths);
	free(root);
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	for (size_t i = 0; i < policy->rule_count; i++)
		rule_done(&policy->rules[i]);
	free(policy->rules);
	for (size_t i = 0; i < policy->cover_count; i++) {
		free(policy->covers[i].path);
		free(policy->covers[i].text);
	}
	free(policy->covers);
	for (size_t i = 0; i < policy->agent_file_count; i++) {
		free(policy->agent_files[i].folder);
		free(policy->agent_files[i].source);
	}
	free(policy->agent_files);
	buffer_done(&policy->git_folders);
	buffer_done(&policy->to_make);
	free((void *)policy->secrets);
	free(policy->name);
	free(policy->workspace);
	free(policy->tools);
	free(policy->image);
	root_free(policy->root);
	for (size_t i = 0; i < PROXY_VARIABLES; i++)
		free(policy->proxies[i]);
	for (size_t i = 0; i < POLICY_CEILINGS_MAX; i++)
		policy_free(policy->ceilings[i]);
	strings_free(policy->env_pass);
	strings_free(policy->env_set);
	if (policy->view)
		view_free(policy->view);
	free(policy);
}

const struct cover *policy_find_cover(const struct policy *policy, const char *path)
{
	for (size_t i = 0; i < policy->cover_count; i++)
		if (!strcmp(policy->covers[i].path, path))
			return &policy->covers[i];
	return NULL;
}

int policy_add_cover(struct policy *policy, const char *path, const char *text, bool is_folder)
{
	struct cover *covers;

	if (policy_find_cover(policy, path))
		return 0;
	covers = reallocarray(policy->covers, policy->cover_count + 1, sizeof(*covers));
	if (!covers)
		return -ENOMEM;
	policy->covers = covers;
	covers += policy->cover_count++;
	*covers = (struct cover){ strdup(path), strdup(text), is_folder };
	return covers->path && covers->text ? 0 : -ENOMEM;
}

int policy_set_default(struct policy *policy, const char *key, const char *value)
{
	size_t count = 0, size = strlen(key);
	char **list;

	for (; policy->env_set[count]; count++)
		if (!strncmp(policy->env_set[count], key, size) &&
		    policy->env_set[count][size] == '=')
			return 0;
	list = reallocarray(policy->env_set, count + 2, sizeof(*list));
	if (!list)
		return -ENOMEM;
	policy->env_set = list;
	list[count + 1] = NULL;
	if (asprintf(&list[count], "%s=%s", key, value) >= 0)
		return 0;
	list[count] = NULL;
	return -ENOMEM;
}

bool policy_is_current(const struct policy *policy)
{
	return view_is_current(policy->view);
}

static void hash_number(struct sha256_ctx *hash, uint64_t number)
{
	sha256_update(hash, sizeof(number), (const uint8_t *)&number);
}

static void hash_string(struct sha256_ctx *hash, const char *text)
{
	sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

/* No entry is empty, so an empty one ends the list. */
static void hash_strings(struct sha256_ctx *hash, char *const *strings)
{
	for (; *strings; strings++)
		hash_string(hash, *strings);
	hash_string(hash, "");
}

static void hash_patterns(struct sha256_ctx *hash, const struct pattern *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		hash_string(hash, patterns[i].prefix);
		hash_string(hash, patterns[i].glob ?: "");
	}
	hash_string(hash, "");
}

void policy_digest(const struct policy *policy, uint8_t digest[POLICY_DIGEST_SIZE])
{
	struct sha256_ctx hash;

	sha256_init(&hash);
	hash_string(&hash, policy->name);
	hash_string(&hash, policy->workspace);
	hash_number(&hash, policy->flags);
	hash_number(&hash, policy->rule_count);
	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];

		hash_number(&hash, rule->range_count << 16 | rule->kind << 1 | !!rule->origin);
		hash_string(&hash, rule->text);
		/* The text has the rest of an entry of net.http. */
		if (rule->http.prefix)
			hash_string(&hash, rule->http.prefix);
		hash_patterns(&hash, rule->patterns, rule->pattern_count);
		hash_patterns(&hash, rule->excepts, rule->except_count);
		sha256_update(&hash, rule->range_count * sizeof(rule->ranges[0]),
			      (const uint8_t *)rule->ranges);
	}
	for (size_t i = 0; i < policy->cover_count; i++) {
		hash_string(&hash, policy->covers[i].path);
		hash_string(&hash, policy->covers[i].text);
	}
	hash_strings(&hash, policy->env_pass);
	hash_strings(&hash, policy->env_set);
	hash_string(&hash, policy->tools ?: "");
	for (size_t i = 0; i < PROXY_VARIABLES; i++)
		hash_string(&hash, policy->proxies[i] ?: "");
	hash_number(&hash, policy->asks);
	hash_number(&hash, policy->isolation);
	hash_string(&hash, policy->image ?: "");
	if (policy->root)
		hash_string(&hash, policy->root->id);
	for (int kind = 0; kind < LIMIT_KINDS; kind++) {
		hash_number(&hash, policy->limits[kind].value);
		hash_number(&hash, policy->limits[kind].preset);
	}
	sha256_digest(&hash, POLICY_DIGEST_SIZE, digest);
}

const char *policy_hash(const struct policy *policy, char text[POLICY_HASH_SIZE])
{
	uint8_t digest[POLICY_DIGEST_SIZE];

	policy_digest(policy, digest);
	base16_encode_update(text, sizeof(digest), digest);
	text[POLICY_HASH_SIZE - 1] = '\0';
	return text;
}
