// SPDX-License-Identifier: MIT
#include "policy/implied/case_folding.h"

#include <ctype.h>
#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

#define OTHER_CASE 0x20

static bool exists_in_other_case(struct view *view, const char *folder, const char *name)
{
	auto_free char *path = name ? path_join(folder, name) : strdup(folder);
	auto_free char *swapped = path ? strdup(path) : NULL;
	struct view_stat one, other;
	bool has_letter = false;

	if (!swapped || !view_type(view, path))
		return false;
	for (char *at = basename(swapped); *at; at++) {
		has_letter |= !!isalpha((unsigned char)*at);
		*at = (char)(isalpha((unsigned char)*at) ? *at ^ OTHER_CASE : *at);
	}
	return has_letter && view_type(view, swapped) && !view_lstat(view, path, &one) &&
	       !view_lstat(view, swapped, &other) && one.type == other.type &&
	       one.inode == other.inode;
}

static void add_set(struct buffer *out, const char *set, const char *end)
{
	struct char_set members;

	char_set_read(set, &members);
	buffer_add(out, set, end - set - 1);
	/* A dash at the end would start a range. */
	for (char c = 'A'; !members.wide && end[-2] != '-' && c <= 'z'; c++)
		if (isalpha(c) && !char_set_has(&members, c) &&
		    char_set_has(&members, c ^ OTHER_CASE))
			buffer_add(out, &c, 1);
	buffer_add_text(out, "]");
}

static void add_folded(struct buffer *out, const char *glob)
{
	struct char_set unused;

	for (const char *next; *glob; glob = next) {
		next = *glob == '[' ? char_set_read(glob, &unused) : glob + 1 + (*glob == '\\');
		if (*glob == '[')
			add_set(out, glob, next);
		else if (isalpha((unsigned char)next[-1]))
			buffer_printf(out, "[%c%c]", next[-1], next[-1] ^ OTHER_CASE);
		else
			buffer_add(out, glob, next - glob);
	}
}

static int fold(struct pattern *pattern, const char *workspace)
{
	const char *rest = pattern->prefix + strlen(workspace);
	auto_buffer struct buffer plain = { 0 };
	auto_buffer struct buffer folded = { 0 };

	if (!path_is_within(pattern->prefix, workspace) || (!*rest && !pattern->glob))
		return 0;
	pattern_escape(&plain, rest + (*rest == '/'), false);
	buffer_printf(&plain, "%s%s", *rest && pattern->glob ? "/" : "", pattern->glob ?: "");
	add_folded(&folded, plain.data ?: "");
	if (plain.failed || folded.failed)
		return -ENOMEM;
	pattern->prefix[strlen(workspace)] = '\0';
	free(pattern->glob);
	pattern->glob = buffer_take(&folded);
	return 0;
}

int folding_apply(struct resolver *resolver)
{
	struct policy *policy = resolver->policy;
	struct rule *rule;
	int ret = 0;

	if (!exists_in_other_case(resolver->view, policy->workspace, ".git") &&
	    !exists_in_other_case(resolver->view, policy->workspace, NULL))
		return 0;
	for (rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
		for (size_t i = 0; !ret && rule_infos[rule->kind].denies && i < rule->pattern_count;
		     i++)
			ret = fold(&rule->patterns[i], policy->workspace);
		for (size_t i = 0; !ret && rule_infos[rule->kind].denies && i < rule->except_count;
		     i++)
			ret = fold(&rule->excepts[i], policy->workspace);
	}
	/* Windows gives a long name a second one, such as GIT~1 or MCP~1.JSO. */
	rule = policy_add_rule(policy, RULE_DENY_WRITE, ORIGIN_IMPLIED,
			       "fs.deny_write: **/*~[1-9] (another name's short form)");
	if (ret || !rule ||
	    patterns_add(&rule->patterns, &rule->pattern_count, policy->workspace, "**/*~[1-9]") ||
	    patterns_add(&rule->patterns, &rule->pattern_count, policy->workspace, "**/*~[1-9].*"))
		return error_memory(resolver->err);
	return 0;
}
