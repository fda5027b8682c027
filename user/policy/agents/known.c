// SPDX-License-Identifier: MIT
#include "policy/agents/known.h"

#include <string.h>

static const struct agent_item claude_items[] = {
	{ ITEM_LOGIN, ".claude/.credentials.json", ".credentials.json" },
	{ ITEM_JSON, ".claude.json", ".claude.json", filter_claude_state },
	{ ITEM_JSON, ".claude/settings.json", "settings.json", filter_claude_settings },
	{ ITEM_JSON, ".claude/keybindings.json", "keybindings.json" },
	{ ITEM_SHOWN, ".claude/CLAUDE.md", "CLAUDE.md" },
	{ ITEM_SHOWN, ".claude/agents", "agents" },
	{ ITEM_SHOWN, ".claude/commands", "commands" },
	{ ITEM_SHOWN, ".claude/hooks", "hooks" },
	{ ITEM_SHOWN, ".claude/output-styles", "output-styles" },
	{ ITEM_SHOWN, ".claude/rules", "rules" },
	{ ITEM_SHOWN, ".claude/skills", "skills" },
	{ 0 },
};

static const char *const claude_login_helpers[] = {
	"/.credentials.json.tmp.*",
	"/.oauth_refresh.lock*",
	"/.hybrid_oauth_refresh.lock*",
	"/.storage-write.lock",
	".lock",
	NULL,
};

static const char *const codex_login_helpers[] = { "/.auth-*", "/auth.json.lock", NULL };

static const struct agent_item codex_items[] = {
	{ ITEM_LOGIN, ".codex/auth.json", "auth.json" },
	{ ITEM_TEXT, ".codex/config.toml", "config.toml", .filter_text = filter_codex_settings },
	{ ITEM_TEXT, ".codex/rules/default.rules", "rules/default.rules" },
	{ ITEM_SHOWN, ".codex/AGENTS.md", "AGENTS.md" },
	{ ITEM_SHOWN, ".codex/AGENTS.override.md", "AGENTS.override.md" },
	{ ITEM_SHOWN, ".codex/agents", "agents" },
	{ ITEM_SHOWN, ".codex/hooks", "hooks" },
	{ ITEM_SHOWN, ".codex/hooks.json", "hooks.json" },
	{ ITEM_SHOWN, ".codex/prompts", "prompts" },
	/* Codex unpacks its own skills beside them. */
	{ ITEM_SHOWN, ".codex/skills", "skills/user" },
	{ 0 },
};

/*
 * Google's refresh tokens last, so a copy of the login will do. The real one must not be writable:
 * it can name a file to upload, or a program to run.
 */
static const struct agent_item gemini_items[] = {
	{ ITEM_TEXT, ".gemini/oauth_creds.json", ".gemini/oauth_creds.json" },
	{ ITEM_TEXT, ".gemini/gemini-credentials.json", ".gemini/gemini-credentials.json" },
	{ ITEM_TEXT, ".gemini/google_accounts.json", ".gemini/google_accounts.json" },
	{ ITEM_TEXT, ".gemini/.env", ".gemini/.env", .filter_text = filter_gemini_variables },
	{ ITEM_JSON, ".gemini/settings.json", ".gemini/settings.json", filter_gemini_settings },
	{ ITEM_JSON, ".gemini/trustedFolders.json", ".gemini/trustedFolders.json" },
	{ ITEM_SHOWN, ".gemini/GEMINI.md", ".gemini/GEMINI.md" },
	{ ITEM_SHOWN, ".gemini/agents", ".gemini/agents" },
	{ ITEM_SHOWN, ".gemini/commands", ".gemini/commands" },
	{ ITEM_SHOWN, ".gemini/hooks", ".gemini/hooks" },
	{ ITEM_SHOWN, ".gemini/keybindings.json", ".gemini/keybindings.json" },
	{ ITEM_SHOWN, ".gemini/policies", ".gemini/policies" },
	{ ITEM_SHOWN, ".gemini/skills", ".gemini/skills" },
	{ ITEM_SHOWN, ".agents/skills", ".agents/skills" },
	{ 0 },
};

static const struct coding_agent agents[] = {
	{
		.preset = "claude-code",
		.variable = "CLAUDE_CONFIG_DIR",
		.login_variable = "CLAUDE_SECURESTORAGE_CONFIG_DIR",
		.login_helpers = claude_login_helpers,
		.items = claude_items,
	},
	{
		.preset = "codex",
		.variable = "CODEX_HOME",
		.login_helpers = codex_login_helpers,
		.items = codex_items,
	},
	{ .preset = "gemini-cli", .variable = "GEMINI_CLI_HOME", .items = gemini_items },
};

const struct coding_agent *coding_agent_find(const char *preset)
{
	for (size_t i = 0; i < ARRAY_SIZE(agents); i++)
		if (!strcmp(agents[i].preset, preset))
			return &agents[i];
	return NULL;
}
