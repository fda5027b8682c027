// SPDX-License-Identifier: MIT
/* Random policies: the compiled table against the plain matcher, and that against fnmatch(). */
#include <fnmatch.h>

#include "base/path.h"
#include "policy/compile/intern.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/table.h"
#include "support/fixture.h"
#include "tests/support/random.h"

#ifndef ROUNDS
#define ROUNDS 600
#endif
#define PATHS 150

static const char *const tokens[] = { "a", "b", "a",	"b",	".",	 "é",  "*",
				      "*", "?", "[ab]", "[!a]", "[.-a]", "\\*" };
static const char *const characters[] = {
	"a", "b", "a", "b", "a", "b", "c", "é", "*", ".a", "\xa9"
};

static void add_random_pattern(uint64_t *seed, struct pattern **patterns, size_t *count)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	auto_buffer struct buffer text = { 0 };
	auto_free char *prefix = NULL;

	do {
		buffer_resize(&text, 0);
		buffer_add_text(&text, random_below(seed, 30) ? "/" : "/dev/");
		for (int names = random_below(seed, 40) ? 1 + random_below(seed, 3) : 0; names--;) {
			buffer_add_text(&text, random_below(seed, 5) ? "/" : "/**/");
			for (int size = 1 + random_below(seed, 5) / 2; size--;)
				buffer_add_text(
					&text,
					tokens[random_below(seed, random_below(seed, 2)
									  ? 2
									  : ARRAY_SIZE(tokens))]);
		}
	} while (pattern_parse(text.data, &parsed, NULL));
	prefix = path_join("/", parsed.literal);
	path_normalise(prefix);
	assert_int_equal(patterns_add(patterns, count, prefix, parsed.glob), 0);
}

static struct policy *random_policy(uint64_t *seed)
{
	struct policy *policy = calloc(1, sizeof(*policy));
	size_t count = 1 + random_below(seed, 7), own = random_below(seed, count + 1);

	assert_non_null(policy);
	policy->flags = random_below(seed, 2) ? SBX_TABLE_EXEC_ALLOW : 0;
	for (size_t i = 0; i < count; i++) {
		enum rule_kind kind = random_below(seed, RULE_NET_UNIX + 1);
		struct rule *rule = policy_add_rule(policy, kind, i >= own, "rule %zu", i + 1);

		do
			add_random_pattern(seed, &rule->patterns, &rule->pattern_count);
		while (!random_below(seed, 5));
		while (rule_infos[kind].denies && !random_below(seed, 3))
			add_random_pattern(seed, &rule->excepts, &rule->except_count);
	}
	return policy;
}

static void add_random_names(uint64_t *seed, struct buffer *path, int names)
{
	while (names--) {
		buffer_add_text(path, "/");
		for (int size = 1 + random_below(seed, 5) / 2; size--;)
			buffer_add_text(path, random_item(seed, characters));
	}
}

static bool rule_denies(const struct policy *policy, size_t index, const char *path,
			unsigned int right)
{
	const struct policy alone = { .rules = &policy->rules[index], .rule_count = 1 };
	struct decision decision;

	policy_decide(&alone, path, &decision);
	return decision.denied & right;
}

static bool is_plain(const struct rule *rule)
{
	for (size_t i = 0; i < rule->pattern_count; i++)
		if (rule->patterns[i].glob)
			return false;
	return !rule->except_count;
}

static bool presets_are_plain(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++)
		if (policy->rules[i].origin != ORIGIN_USER && !is_plain(&policy->rules[i]))
			return false;
	return true;
}

static bool has_kind(const struct policy *policy, enum rule_kind kind)
{
	for (size_t i = 0; i < policy->rule_count; i++)
		if (policy->rules[i].kind == kind)
			return true;
	return false;
}

static void check_blame(const struct policy *policy, const uint32_t *table, const char *path,
			const struct decision *decision)
{
	/* With a star, which git's one rule of that kind lacks, it can hide the blame for a write.
	 */
	for (int bit = 0; !has_kind(policy, RULE_GUARD_NAMES) && bit < 9; bit++) {
		unsigned int blamed = table_blame(table, path, strlen(path), 1U << bit);
		const struct rule *first = decision->denied_by[bit];

		/* Where fs.keep takes a name that cannot be written either, it may get the blame.
		 */
		if (blamed && first && policy->rules[blamed - 1].kind == RULE_KEEP &&
		    rule_denies(policy, blamed - 1, path, SBX_RIGHT_NAME))
			continue;
		assert_int_equal(!blamed, !first);
		if (!blamed || !first)
			continue;
		assert_true(rule_denies(policy, blamed - 1, path,
					1U << bit & (W | SBX_RIGHT_DEV_WRITE) ? FILL : 1U << bit));
		/* A state names one rule for a right: the one that later states rely on. */
		if (1U << bit != SBX_RIGHT_SYMLINK && !first->except_count &&
		    presets_are_plain(policy) && !has_kind(policy, RULE_GUARD))
			assert_int_equal(policy->rules[blamed - 1].origin, first->origin);
	}
}

static void check_name_blame(const struct policy *policy, const uint32_t *table, const char *path,
			     const struct decision *decision)
{
	unsigned int blamed = table_blame(table, path, strlen(path), SBX_RIGHT_NAME);

	assert_int_equal(!blamed, !(decision->denied & SBX_RIGHT_NAME));
	if (blamed)
		assert_true(rule_denies(policy, blamed - 1, path, SBX_BLAMED_AS_WRITE));
}

static void table_agrees_with_matcher(void **state)
{
	uint64_t seed = 1;
	size_t denials = 0;

	for (int round = 0; round < ROUNDS; round++) {
		auto_policy struct policy *policy = random_policy(&seed);
		auto_buffer struct buffer table = { 0 };

		assert_int_equal(policy_compile(policy, &table, NULL), 0);
		assert_int_equal(table_validate((uint32_t *)table.data, table.size, NULL), 0);
		for (int i = 0; i < PATHS; i++) {
			auto_buffer struct buffer path = { 0 };
			struct sbx_verdict verdict;
			struct decision decision;

			buffer_add_text(&path, !i ? "/" : i % 20 ? "" : "/dev");
			add_random_names(&seed, &path, i ? 1 + random_below(&seed, 5) : 0);
			verdict = table_lookup((uint32_t *)table.data, path.data, path.size);
			policy_decide(policy, path.data, &decision);
			if (verdict.denied != decision.denied ||
			    verdict.granted != (decision.granted & ~decision.denied))
				fail_msg("round %d differs at %s", round, path.data);
			check_blame(policy, (uint32_t *)table.data, path.data, &decision);
			check_name_blame(policy, (uint32_t *)table.data, path.data, &decision);
			denials += !!decision.denied;
		}
	}
	assert_in_range(denials, ROUNDS * PATHS / 20, ROUNDS * PATHS * 9 / 10);
}

static uint32_t next_state(const uint32_t *table, uint32_t state, unsigned int byte)
{
	uint32_t cell = table[state + byte];

	return SBX_CELL_VALUE(SBX_CELL_LABEL(cell) == byte ? cell : table[state]);
}

static const struct sbx_verdict *verdict_at(const uint32_t *table, uint32_t state)
{
	const struct sbx_table_header *header = (const void *)table;

	return (const struct sbx_verdict *)(table + header->verdicts) +
	       SBX_CELL_VALUE(table[state - 1]);
}

/* Whether every path below two states gets the same rights, by a search over pairs of states. */
static bool subtrees_are_equal(const uint32_t *table, uint32_t one, uint32_t other)
{
	static const char bytes[] = "/.*abcdev0\xc3\xa9\x80";
	auto_intern struct intern pairs = { 0 };
	uint32_t pair[] = { next_state(table, one, '/'), next_state(table, other, '/'), true };
	size_t size;

	intern_add(&pairs, pair, ARRAY_SIZE(pair));
	for (uint32_t i = 0; i < pairs.count; i++) {
		const struct sbx_verdict *a, *b;

		memcpy(pair, intern_get(&pairs, i, &size), sizeof(pair));
		a = verdict_at(table, pair[0]);
		b = verdict_at(table, pair[1]);
		if (!pair[2] && (a->granted != b->granted || a->denied != b->denied))
			return false;
		for (const unsigned char *byte = (const unsigned char *)bytes + pair[2]; *byte;
		     byte++) {
			uint32_t next[] = { next_state(table, pair[0], *byte),
					    next_state(table, pair[1], *byte), *byte == '/' };

			intern_add(&pairs, next, ARRAY_SIZE(next));
		}
	}
	return true;
}

static uint32_t random_state(uint64_t *seed, const uint32_t *table)
{
	uint32_t state = ((const struct sbx_table_header *)table)->start;
	auto_buffer struct buffer path = { 0 };

	add_random_names(seed, &path, 1 + random_below(seed, 2));
	for (size_t i = 0; i < path.size; i++)
		state = next_state(table, state, (unsigned char)path.data[i]);
	return state;
}

static void subtrees_are_exact(void **state)
{
	size_t outcomes[2] = { 0 };
	uint64_t seed = 2;

	for (int round = 0; round < ROUNDS / 2; round++) {
		auto_policy struct policy *policy = random_policy(&seed);
		auto_buffer struct buffer compiled = { 0 };
		const uint32_t *table;

		assert_int_equal(policy_compile(policy, &compiled, NULL), 0);
		table = (const uint32_t *)compiled.data;
		for (int i = 0; i < 20; i++) {
			uint32_t one = random_state(&seed, table),
				 other = random_state(&seed, table);
			bool equal = subtrees_are_equal(table, one, other);

			assert_int_equal(verdict_at(table, one)->subtree ==
						 verdict_at(table, other)->subtree,
					 equal);
			outcomes[equal] += one != other;
		}
	}
	assert_true(outcomes[false] > ROUNDS / 4 && outcomes[true] > ROUNDS / 4);
}

static void matcher_agrees_with_fnmatch(void **state)
{
	static const char *const ascii[] = { "a", "b", "*", "?", "[ab]", "[!a]", "[]-b]", "\\*" };
	static const char *const letters[] = { "a", "b", "*", "]" };
	uint64_t seed = 3;

	for (int round = 0; round < ROUNDS * 30; round++) {
		auto_buffer struct buffer glob = { 0 };
		auto_buffer struct buffer path = { 0 };

		for (int size = 1 + random_below(&seed, 5); size--;)
			buffer_add_text(&glob, random_item(&seed, ascii));
		buffer_add_text(&path, "/");
		for (int size = 1 + random_below(&seed, 5); size--;)
			buffer_add_text(&path, random_item(&seed, letters));
		if (!glob_is_any_depth(glob.data))
			assert_int_equal(
				pattern_match(&(struct pattern){ "/", glob.data }, path.data)
					.covers,
				!fnmatch(glob.data, path.data + 1, 0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_agrees_with_matcher),
		cmocka_unit_test(subtrees_are_exact),
		cmocka_unit_test(matcher_agrees_with_fnmatch),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
