// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "policy/policy.h"
#include "rules/route.h"

static const char *const always_passed[] = {
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "TZ", "LANG", "LC_*", NULL,
};

static size_t count_strings(const char *const *strings)
{
	size_t count = 0;

	while (strings && strings[count])
		count++;
	return count;
}

/* This runs for every variable of every command, and most differ in their first letter. */
static bool any_matches(const char *const *patterns, const char *entry)
{
	for (; *patterns; patterns++) {
		auto_free char *key = NULL;

		if (**patterns != *entry &&
		    (isalnum((unsigned char)**patterns) || **patterns == '_'))
			continue;
		key = strndup(entry, strcspn(entry, "="));
		if (key && !fnmatch(*patterns, key, 0))
			return true;
	}
	return false;
}

static bool is_secret(const struct policy *policy, const char *entry)
{
	size_t lead = strlen(SECRET_ENV), size = strcspn(entry, "=");

	for (const char **source = policy->secrets; source && *source; source++)
		if (!strncmp(*source, SECRET_ENV, lead) && !strncmp(*source + lead, entry, size) &&
		    !(*source)[lead + size])
			return true;
	return false;
}

bool policy_passes(const struct policy *policy, const char *name)
{
	return (any_matches(always_passed, name) ||
		any_matches((const char *const *)policy->env_pass, name)) &&
	       !is_secret(policy, name);
}

static bool is_assignment(const char *entry)
{
	return entry[0] != '=' && strchr(entry, '=');
}

static bool has_portable_name(const char *entry)
{
	size_t size =
		strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

	return size && entry[size] == '=' && (entry[0] < '0' || entry[0] > '9');
}

/* Where ENTRY's key is among the first COUNT of LIST, or COUNT. */
static size_t place_of(const char *const *list, size_t count, const char *entry)
{
	size_t size = strcspn(entry, "=") + 1;
	size_t at = 0;

	while (at < count && strncmp(list[at], entry, size) != 0)
		at++;
	return at;
}

static size_t assign(const char **list, size_t count, const char *const *entries)
{
	for (; entries && *entries; entries++) {
		size_t at = place_of(list, count, *entries);

		list[at] = *entries;
		count += at == count;
	}
	return count;
}

static char **copy_as_one(const char *const *list, size_t count)
{
	size_t size = (count + 1) * sizeof(char *);
	char **copy, *text;

	for (size_t i = 0; i < count; i++)
		size += strlen(list[i]) + 1;
	copy = malloc(size);
	if (!copy)
		return NULL;
	text = (char *)(copy + count + 1);
	for (size_t i = 0; i < count; i++) {
		copy[i] = text;
		text = mempcpy(text, list[i], strlen(list[i]) + 1);
	}
	copy[count] = NULL;
	return copy;
}

int policy_environment(const struct policy *policy, char *const *caller,
		       const char *const *overrides, char ***out, struct sbx_error *err)
{
	const char *const *set = (const char *const *)policy->env_set;
	size_t room = count_strings((const char *const *)caller) + count_strings(set) +
		      count_strings(overrides);
	auto_free const char **list = calloc(room + 1, sizeof(*list));
	size_t count = 0;
	char **result;

	if (!list)
		return error_memory(err);
	for (size_t i = 0; overrides && overrides[i]; i++)
		if (!has_portable_name(overrides[i]))
			return error_set(
				err, SBX_ERR_INVALID,
				"\"%.200s\" is not KEY=VALUE with a KEY of letters, digits and underscores",
				overrides[i]);
	for (; caller && *caller; caller++) {
		/* Of two entries with one key the first counts, as for getenv(). */
		if (is_assignment(*caller) && policy_passes(policy, *caller) &&
		    place_of(list, count, *caller) == count)
			list[count++] = *caller;
	}
	result = copy_as_one(list, assign(list, assign(list, count, set), overrides));
	if (!result)
		return error_memory(err);
	*out = result;
	return 0;
}
