// SPDX-License-Identifier: MIT
#include "policy/index.h"

#include <string.h>

#include "policy/rule.h"

struct entry {
	const struct rule *rule;
	const struct pattern *pattern;
};

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct entry *)a)->pattern->prefix,
		      ((const struct entry *)b)->pattern->prefix);
}

int index_init(struct rule_index *index, const struct policy *policy)
{
	struct buffer *entries = &index->entries;

	*index = (struct rule_index){ policy };
	for_each_rule(rule, policy)
		for (size_t i = 0; i < rule->pattern_count; i++)
			buffer_add(entries, &(struct entry){ rule, &rule->patterns[i] },
				   sizeof(struct entry));
	if (entries->size)
		qsort(entries->data, entries->size / sizeof(struct entry), sizeof(struct entry),
		      compare);
	return entries->failed ? -ENOMEM : 0;
}

void index_done(struct rule_index *index)
{
	buffer_done(&index->entries);
}

/* Compares the entry's prefix with the first SIZE bytes of PATH. */
static int compare_start(const struct entry *entry, const char *path, size_t size)
{
	return strncmp(entry->pattern->prefix, path, size) ?: entry->pattern->prefix[size] != '\0';
}

bool index_any_above(const struct rule_index *index, const char *path,
		     bool (*test)(const struct rule *rule, const struct pattern *pattern,
				  void *context),
		     void *context)
{
	const struct entry *entries = (const struct entry *)index->entries.data;
	size_t count = index->entries.size / sizeof(*entries), low = 0;

	for (size_t size = 1;; size += 1 + strcspn(path + size + 1, "/")) {
		for (size_t high = count; low < high;) {
			size_t middle = low + (high - low) / 2;

			if (compare_start(&entries[middle], path, size) < 0)
				low = middle + 1;
			else
				high = middle;
		}
		for (; low < count && !compare_start(&entries[low], path, size); low++)
			if (test(entries[low].rule, entries[low].pattern, context))
				return true;
		if (!path[size])
			return false;
	}
}

struct question {
	const char *path;
	struct decision decision;
};

static bool add_rule(const struct rule *rule, const struct pattern *pattern, void *context)
{
	struct question *question = context;

	decision_add_pattern(&question->decision, rule, pattern, question->path);
	return false;
}

struct decision index_decide(const struct rule_index *index, const char *path)
{
	struct question question = { path, { .granted = policy_default_rights(index->policy) } };

	index_any_above(index, path, add_rule, &question);
	return question.decision;
}
