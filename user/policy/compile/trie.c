// SPDX-License-Identifier: MIT
#include "policy/compile/trie.h"

#include <string.h>

#include "policy/limits.h"

void trie_done(struct trie *trie)
{
	buffer_done(&trie->nodes);
	buffer_done(&trie->roots);
	intern_done(&trie->sets);
}

/* After a failure, which trie_build() finds, node 0 stands in. */
static uint32_t add_node(struct trie *trie, const struct node *node)
{
	buffer_add(&trie->nodes, node, sizeof(*node));
	return trie->nodes.failed ? 0 : trie_size(trie) - 1;
}

static uint32_t add_root(struct trie *trie, uint32_t held, bool in_except)
{
	const struct node root = { TOKEN_ROOT, .held = held, .in_except = in_except };
	uint32_t number = add_node(trie, &root);

	buffer_add(&trie->roots, &number, sizeof(number));
	return number;
}

static uint32_t descend(struct trie *trie, uint32_t from, uint32_t token)
{
	struct node *parent = trie_node(trie, from);
	bool wild = token == TOKEN_STAR || token == TOKEN_ANY_DEPTH;
	uint32_t number = wild ? parent->wild_child : parent->children;
	const struct node child = { token, .sibling = number, .held = parent->held,
				    .in_except = parent->in_except };

	for (; number; number = trie_node(trie, number)->sibling)
		if (trie_node(trie, number)->token == token)
			return number;
	number = add_node(trie, &child);
	parent = trie_node(trie, from);
	*(wild ? &parent->wild_child : &parent->children) = number;
	return number;
}

static uint32_t take_token(struct trie *trie, const char **glob)
{
	uint32_t words[sizeof(struct char_set) / sizeof(uint32_t)];
	struct char_set set;

	if (**glob == '*') {
		*glob += strspn(*glob, "*");
		return TOKEN_STAR;
	}
	if (**glob != '?' && **glob != '[') {
		*glob += **glob == '\\';
		return (unsigned char)*(*glob)++;
	}
	*glob = char_set_read(*glob, &set);
	memcpy(words, &set, sizeof(set));
	return TOKEN_SET + intern_add(&trie->sets, words, ARRAY_SIZE(words));
}

/* Rules are added in their order, so a denial names the first rule that reaches a node. */
static void guard(struct node *node, const struct rule *rule, uint16_t number)
{
	if (node->in_except || !rule_infos[rule->kind].name_rights)
		return;
	node->guards |=
		effect_of_deny(rule_infos[rule->kind].name_rights, rule->origin != ORIGIN_USER);
	node->guard_blame = node->guard_blame ?: number;
	if (rule_infos[rule->kind].name_rights & SBX_BLAMED_AS_WRITE)
		node->write_blame = node->write_blame ?: number;
}

static void decide(struct node *node, const struct rule *rule, uint16_t number, unsigned int rights)
{
	if (!rule_infos[rule->kind].denies) {
		node->grants |= rights;
		return;
	}
	node->denies |= effect_of_deny(rights, rule->origin != ORIGIN_USER);
	for (int bit = 0; bit < SBX_BLAMED_RIGHTS; bit++)
		if (rights & blamed_at(bit) && !node->blame[bit])
			node->blame[bit] = number;
}

static void add_pattern(struct trie *trie, uint32_t at, const struct pattern *pattern,
			const struct rule *rule, uint16_t number)
{
	struct node *last;

	for (const char *next = pattern->prefix[1] ? pattern->prefix : ""; *next;) {
		at = descend(trie, at, (unsigned char)*next++);
		if (!*next || *next == '/')
			guard(trie_node(trie, at), rule, number);
	}
	for (const char *next = pattern->glob ?: ""; *next; next += *next == '/') {
		at = descend(trie, at, '/');
		if (glob_is_any_depth(next)) {
			at = descend(trie, at, TOKEN_ANY_DEPTH);
			next += strlen("**/");
		}
		while (*next && *next != '/')
			at = descend(trie, at, take_token(trie, &next));
		guard(trie_node(trie, at), rule, number);
	}
	last = trie_node(trie, at);
	last->ends = true;
	if (!last->held)
		decide(last, rule, number, rule_rights(rule, pattern));
}

static bool is_full(const struct trie *trie)
{
	return trie_size(trie) > COMPILE_NODES_MAX || trie->nodes.failed;
}

static void add_rule(struct trie *trie, const struct rule *rule, uint16_t number)
{
	uint32_t held = 0, root = 0;

	if (rule->except_count) {
		struct node node = { TOKEN_HELD, .held = trie_size(trie), .ends = true };

		decide(&node, rule, number, rule_infos[rule->kind].rights);
		node.gain_below = node.grants | node.denies |
				  effect_of_deny(rule_infos[rule->kind].name_rights,
						 rule->origin != ORIGIN_USER);
		held = add_node(trie, &node);
		root = add_root(trie, held, false);
	}
	for (size_t i = 0; i < rule->pattern_count && !is_full(trie); i++)
		add_pattern(trie, root, &rule->patterns[i], rule, number);
	if (held)
		root = add_root(trie, held, true);
	for (size_t i = 0; i < rule->except_count && !is_full(trie); i++)
		add_pattern(trie, root, &rule->excepts[i], rule, number);
}

static void add_gains(const struct trie *trie, struct node *node, uint32_t children)
{
	for (; children; children = trie_node(trie, children)->sibling) {
		const struct node *child = trie_node(trie, children);

		*(child->token == '/' ? &node->gain_below : &node->gain_here) |= child->gain_here;
		node->gain_below |= child->gain_below;
	}
}

/*
 * Children come after their parents. The nodes of a rule with exceptions are kept or dropped
 * together.
 */
static void sum_gains(struct trie *trie)
{
	for (uint32_t number = trie_size(trie); number-- > 0;) {
		struct node *node = trie_node(trie, number);

		if (node->held) {
			node->gain_below = trie_node(trie, node->held)->gain_below;
			continue;
		}
		node->gain_here = node->grants | node->denies | node->guards;
		add_gains(trie, node, node->children);
		add_gains(trie, node, node->wild_child);
		if (node->token == TOKEN_ANY_DEPTH)
			node->gain_below |= node->gain_here;
	}
}

int trie_build(struct trie *trie, const struct policy *policy, struct sbx_error *err)
{
	add_root(trie, 0, false);
	for (size_t i = 0; i < policy->rule_count && !is_full(trie); i++)
		add_rule(trie, &policy->rules[i], i + 1);
	if (trie->nodes.failed || trie->roots.failed || trie->sets.failed)
		return error_memory(err);
	if (is_full(trie))
		return error_set(
			err, SBX_ERR_LIMIT,
			"the policy's paths have more than %d bytes that they do not share",
			COMPILE_NODES_MAX);
	sum_gains(trie);
	return 0;
}
