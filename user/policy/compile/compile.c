// SPDX-License-Identifier: MIT
/* From struct policy to the table: build the automaton, minimise it, and lay it out. */
#include <string.h>

#include "policy/compile/pack.h"

static struct sbx_verdict verdict_of(const struct automaton *automaton, uint32_t state)
{
	struct sbx_verdict verdict;
	size_t size;

	memcpy(&verdict, intern_get(&automaton->verdicts, automaton->states[state].verdict, &size),
	       sizeof(verdict));
	return verdict;
}

static uint32_t after_slash(const struct automaton *automaton, uint32_t number)
{
	const struct state *state = &automaton->states[number];

	for (uint32_t i = 0; i < state->edge_count; i++)
		if (SBX_CELL_LABEL(automaton->edges[state->first_edge + i]) == '/')
			return SBX_CELL_VALUE(automaton->edges[state->first_edge + i]);
	return state->fallback;
}

/* Classes of states that give every path equal rights and denials, whichever rule is to blame. */
static int classify_by_rights(const struct automaton *automaton, uint32_t *classes)
{
	auto_intern struct intern kinds = { 0 };

	for (uint32_t i = 0; i < automaton->state_count; i++) {
		struct sbx_verdict verdict = verdict_of(automaton, i);
		uint32_t key = (uint32_t)verdict.granted << 16 | verdict.denied;

		if (automaton->states[i].fresh)
			key = UINT32_MAX;
		classes[i] = intern_add(&kinds, &key, 1);
	}
	return kinds.failed ? -ENOMEM : automaton_minimise(automaton, classes, kinds.count);
}

/* Gives each state its verdict in VERDICTS, and merges the states that no path tells apart. */
static int reduce(struct quotient *quotient, struct intern *verdicts)
{
	const struct automaton *automaton = quotient->automaton;
	auto_free uint32_t *by_rights = calloc(automaton->state_count, sizeof(uint32_t));
	auto_free uint32_t *indexes = calloc(automaton->state_count, sizeof(uint32_t));
	int count = by_rights && indexes ? classify_by_rights(automaton, by_rights) : -ENOMEM;

	if (count < 0)
		return count;
	for (uint32_t i = 0; i < automaton->state_count; i++) {
		struct sbx_verdict verdict = verdict_of(automaton, i);
		uint32_t words[SBX_VERDICT_WORDS];

		verdict.subtree = by_rights[after_slash(automaton, i)];
		memcpy(words, &verdict, sizeof(verdict));
		quotient->classes[i] = indexes[i] = intern_add(verdicts, words, SBX_VERDICT_WORDS);
	}
	if (verdicts->failed)
		return -ENOMEM;
	count = automaton_minimise(automaton, quotient->classes, verdicts->count);
	if (count < 0)
		return count;
	quotient->count = count;
	for (uint32_t i = 0; i < automaton->state_count; i++) {
		quotient->members[quotient->classes[i]] = i;
		quotient->verdicts[quotient->classes[i]] = indexes[i];
	}
	return 0;
}

static uint32_t words_in(const struct buffer *table)
{
	return table->size / sizeof(uint32_t);
}

static void add_rules(const struct policy *policy, struct sbx_table_header *header,
		      struct buffer *table)
{
	header->net_rules = words_in(table);
	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];

		buffer_add(table, rule->ranges, rule->range_count * sizeof(rule->ranges[0]));
		header->net_rule_count += rule->range_count;
	}
	header->texts = words_in(table);
	header->text_count = policy->rule_count;
	for (size_t i = 0; i < policy->rule_count; i++)
		buffer_add_string(table, policy->rules[i].text);
	buffer_add(table, "\0\0\0", -table->size % sizeof(uint32_t));
}

static int write_table(const struct policy *policy, const struct automaton *automaton,
		       struct buffer *table)
{
	struct sbx_table_header header = { SBX_TABLE_VERSION, policy->flags };
	size_t count = automaton->state_count;
	auto_free uint32_t *room = calloc(3 * count, sizeof(*room));
	auto_intern struct intern verdicts = { 0 };
	struct quotient quotient;
	int ret;

	if (!room)
		return -ENOMEM;
	quotient = (struct quotient){ automaton, room, room + count, room + 2 * count };
	ret = reduce(&quotient, &verdicts) ?: pack_cells(&quotient, table, &header.last_sink);
	if (ret < 0)
		return ret;
	header.start = ret;
	header.verdicts = words_in(table);
	header.verdict_count = verdicts.count;
	buffer_add(table, verdicts.words.data, verdicts.words.size);
	add_rules(policy, &header, table);
	header.words = words_in(table);
	if (table->failed)
		return -ENOMEM;
	if (header.words > SBX_TABLE_WORDS_MAX || header.net_rule_count > SBX_NET_RULES_MAX)
		return -E2BIG;
	memcpy(table->data, &header, sizeof(header));
	return 0;
}

int policy_compile(const struct policy *policy, struct buffer *table, struct sbx_error *err)
{
	auto_cleanup(automaton_done) struct automaton automaton = { 0 };
	int ret;

	if (policy->rule_count >= SBX_BLAME_AT_END)
		return error_set(err, SBX_ERR_LIMIT, "the policy implies too many rules");
	ret = automaton_build(&automaton, policy, err);
	if (ret)
		return ret;
	ret = write_table(policy, &automaton, table);
	if (!ret)
		return 0;
	buffer_done(table);
	if (ret != -E2BIG)
		return error_memory(err);
	return error_set(err, SBX_ERR_LIMIT,
			 "the policy is too complex: it compiles to more than %u MiB",
			 SBX_TABLE_WORDS_MAX >> 18);
}
