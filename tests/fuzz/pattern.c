// SPDX-License-Identifier: MIT
/*
 * Patterns must compile to a valid table that judges each path as the plain matcher does. A line
 * of an input is a letter, a space and a pattern, and is also tried as a path:
 *
 *   r w  grant reading, writing     x X  allow, deny running    +  a pattern more for the last rule
 *   R W  deny them                  L U  a loader, a socket     -  an exception to the last rule
 *   p    the presets' rules follow
 */
#include "policy/pattern.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/rule.h"
#include "rules/table.h"
#include "support/target.h"
#include "support/tour.h"

/* In the order of enum rule_kind. */
static const char letters[] = "rwRWxXLU";

struct compiled {
	const struct policy *policy;
	const uint32_t *table;
};

/* Policy files are, but paths need not be. */
static bool is_utf8(const char *text)
{
	for (size_t size; *text; text += size) {
		size = utf8_char_size(text, strlen(text));
		if (!size)
			return false;
	}
	return true;
}

static void add_line(struct policy *policy, char letter, const char *text, bool preset)
{
	struct rule *rule = policy->rule_count ? &policy->rules[policy->rule_count - 1] : NULL;
	auto_parsed struct parsed_pattern parsed = { 0 };
	const char *kind = strchr(letters, letter);
	auto_free char *prefix = NULL;

	if (!is_utf8(text) || pattern_parse(text, &parsed, NULL))
		return;
	prefix = path_join("/", parsed.literal);
	require(prefix);
	path_normalise(prefix);
	if (kind)
		rule = policy_add_rule(policy, kind - letters, preset, "%s", text);
	if (letter == 'x')
		policy->flags |= SBX_TABLE_EXEC_ALLOW;
	if (rule && (kind || letter == '+'))
		require(!patterns_add(&rule->patterns, &rule->pattern_count, prefix, parsed.glob));
	else if (rule && letter == '-' && rule_infos[rule->kind].denies)
		require(!patterns_add(&rule->excepts, &rule->except_count, prefix, parsed.glob));
}

static void check_blame(const struct compiled *compiled, const char *path, unsigned int right)
{
	unsigned int blamed = table_blame(compiled->table, path, strlen(path), right);
	struct decision alone;

	require(blamed && blamed <= compiled->policy->rule_count);
	policy_decide(
		&(struct policy){ .rules = &compiled->policy->rules[blamed - 1], .rule_count = 1 },
		path, &alone);
	require(alone.denied &
		(right & (SBX_RIGHT_WRITE | SBX_RIGHT_DEV_WRITE) ? SBX_RIGHT_FILL : right));
}

static void compare(void *context, const char *text)
{
	const struct compiled *compiled = context;
	auto_free char *path = path_join("/", text);
	struct sbx_verdict verdict;
	struct decision decision;

	require(path);
	path_normalise(path);
	verdict = table_lookup(compiled->table, path, strlen(path));
	policy_decide(compiled->policy, path, &decision);
	if (verdict.denied != decision.denied ||
	    verdict.granted != (decision.granted & ~decision.denied)) {
		fprintf(stderr, "the table and the matcher differ at %s\n", path);
		abort();
	}
	for (unsigned int right = 1; right & RIGHTS_ALL & ~(SBX_RIGHT_POINT | SBX_RIGHT_SHARE);
	     right <<= 1)
		if (decision.denied & right)
			check_blame(compiled, path, right);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_policy struct policy *policy = calloc(1, sizeof(*policy));
	auto_free char *text = input_text(data, size);
	auto_buffer struct buffer table = { 0 };
	const char *end = text + strlen(text);
	struct compiled compiled;
	struct sbx_error err;
	bool preset = false;

	require(policy);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		preset |= *line == 'p';
		if (strlen(line) > 2)
			add_line(policy, *line, line + 2, preset);
	}
	if (policy_compile(policy, &table, &err)) {
		require(err.code == SBX_ERR_LIMIT);
		return 0;
	}
	compiled = (struct compiled){ policy, (const uint32_t *)table.data };
	require(!table_validate(compiled.table, table.size, NULL));
	for (const char *line = text; line < end; line += strlen(line) + 1)
		compare(&compiled, line + strnlen(line, 2));
	table_tour(compiled.table, compare, &compiled);
	return 0;
}
