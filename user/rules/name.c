// SPDX-License-Identifier: MIT
#include "rules/name.h"

#include <string.h>

#include "base/cleanup.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define PLAIN_RULE "use 1 to %d letters, digits, '_', '-' and '.', with no '-' or '.' first"
/* These come first in the list. */
#define BASE_PRESETS 4
/* No policy can be loaded under these names. Users may have taken those of later presets. */
#define RESERVED_PRESETS 10

const char *const policy_presets[] = {
	"workspace", "read-only", "strict", "minimal",	   "node",  "python",	  "rust",      "go",
	"github",    "srt",	  "java",   "claude-code", "codex", "gemini-cli", "untrusted", NULL,
};

static bool is_among_first(const char *name, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(policy_presets[i], name))
			return true;
	return false;
}

bool policy_is_preset(const char *name)
{
	return is_among_first(name, ARRAY_SIZE(policy_presets) - 1);
}

bool policy_is_base(const char *name)
{
	return is_among_first(name, BASE_PRESETS);
}

static bool is_plain(const char *name, size_t most)
{
	size_t size = strlen(name);

	return size && size <= most && strspn(name, NAME_CHARACTERS) == size && name[0] != '.' &&
	       name[0] != '-';
}

int policy_name_check(const char *name, struct sbx_error *err)
{
	size_t size = strlen(name);

	if (!is_plain(name, POLICY_NAME_MAX))
		return error_set(err, SBX_ERR_INVALID,
				 "\"%.80s\" cannot name a policy: " PLAIN_RULE, name,
				 POLICY_NAME_MAX);
	if (size >= 5 && !strcmp(name + size - 5, ".json"))
		return error_set(err, SBX_ERR_INVALID,
				 "\"%s\" cannot name a policy: it would be taken for a file", name);
	if (is_among_first(name, RESERVED_PRESETS))
		return error_set(err, SBX_ERR_INVALID,
				 "\"%s\" cannot name a policy: it is a preset's name", name);
	return 0;
}

bool sandbox_is_id(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == SBX_ID_LENGTH && !text[SBX_ID_LENGTH];
}

int sandbox_name_check(const char *name, struct sbx_error *err)
{
	if (!is_plain(name, SBX_NAME_MAX))
		return error_set(err, SBX_ERR_INVALID,
				 "\"%.80s\" cannot name a sandbox: " PLAIN_RULE, name,
				 SBX_NAME_MAX);
	if (sandbox_is_id(name))
		return error_set(err, SBX_ERR_INVALID,
				 "\"%s\" cannot name a sandbox: it would be taken for an ID", name);
	return 0;
}
