// SPDX-License-Identifier: MIT
#include "policy/agents/filters.h"

#include <fnmatch.h>
#include <string.h>

#include "base/field.h"
#include "base/path.h"
#include "policy/agents/toml.h"
#include "rules/route.h"

/* Claude Code remembers an answer about a key by so many of its last characters. */
#define KEY_END_SIZE 20
_Static_assert(sizeof(SECRET_PLACEHOLDER_END) > KEY_END_SIZE, "the same in every sandbox");

#define GLOBS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool matches_any(const char *name, const char *const *globs)
{
	while (*globs && fnmatch(*globs, name, 0))
		globs++;
	return *globs;
}

static bool is_set(const char *variable)
{
	return *(secure_getenv(variable) ?: "");
}

/* A key that the caller has in a variable reaches the sandbox as a placeholder alone. */
static bool keeps_variable(const char *name, const char *const *own)
{
	return matches_any(name, own) &&
	       !(matches_any(name, GLOBS("*_KEY", "*_TOKEN")) && is_set(name));
}

static void keep_keys(struct json_object *object, const char *const *globs)
{
	json_object_object_foreach(object, key, value) {
		(void)value;
		if (!matches_any(key, globs))
			json_object_object_del(object, key);
	}
}

/* The object under KEY, which is made if need be. */
static struct json_object *section(struct json_object *object, const char *key)
{
	if (object && !field_get(object, key, json_type_object))
		field_set(object, key, json_object_new_object());
	return field_get(object, key, json_type_object);
}

static const char *key_end(const char *key)
{
	size_t size = strlen(key);

	return size > KEY_END_SIZE ? key + size - KEY_END_SIZE : key;
}

/* What the user answered about their key holds for its placeholder. */
static void carry_answer(struct json_object *answers, const char *answer)
{
	struct json_object *list = field_get(answers, answer, json_type_array);
	const char *end = key_end(secure_getenv("ANTHROPIC_API_KEY") ?: "");
	bool is_listed = false;

	for (size_t i = 0; list && i < json_object_array_length(list); i++)
		is_listed |=
			!strcmp(json_string_of(json_object_array_get_idx(list, i)) ?: "-", end);
	field_set_texts(answers, answer, GLOBS(is_listed ? key_end(SECRET_PLACEHOLDER_END) : NULL));
}

static void keep_trust(struct json_object *projects, const char *workspace)
{
	json_object_object_foreach(projects, path, project) {
		if (*path == '/' && path_is_within(workspace, path) &&
		    field_flag(project, "hasTrustDialogAccepted"))
			keep_keys(project, GLOBS("hasTrustDialogAccepted"));
		else
			json_object_object_del(projects, path);
	}
}

void filter_claude_state(struct json_object *settings, const struct filter_facts *facts)
{
	struct json_object *answers, *projects;

	keep_keys(settings, GLOBS("hasCompletedOnboarding", "lastOnboardingVersion", "theme",
				  "editorMode", "oauthAccount", "primaryApiKey", "projects",
				  "customApiKeyResponses", "bypassPermissionsModeAccepted"));
	if (is_set("ANTHROPIC_API_KEY"))
		json_object_object_del(settings, "primaryApiKey");
	answers = field_get(settings, "customApiKeyResponses", json_type_object);
	if (answers) {
		keep_keys(answers, GLOBS("approved", "rejected"));
		carry_answer(answers, "approved");
		carry_answer(answers, "rejected");
	}
	projects = field_get(settings, "projects", json_type_object);
	if (projects)
		keep_trust(projects, facts->workspace);
}

void filter_claude_settings(struct json_object *settings, const struct filter_facts *facts)
{
	struct json_object *variables = field_get(settings, "env", json_type_object);

	json_object_object_del(settings, "mcpServers");
	json_object_object_del(settings, "pluginConfigs");
	json_object_object_del(settings, "enabledPlugins");
	json_object_object_del(settings, "extraKnownMarketplaces");
	json_object_object_del(settings, "sandbox");
	if (!variables)
		return;
	json_object_object_foreach(variables, name, value) {
		(void)value;
		if (!keeps_variable(name, GLOBS("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*",
						"BASH_*_MS", "MAX_*")))
			json_object_object_del(variables, name);
	}
}

/* Its dialog for choosing a key would store the placeholder, which lasts for one sandbox. */
static void choose_gemini_key(struct json_object *settings)
{
	struct json_object *auth = section(section(settings, "security"), "auth");

	if (!field_text(auth, "selectedType") && !is_set("GOOGLE_GENAI_USE_GCA") &&
	    !is_set("GOOGLE_GENAI_USE_VERTEXAI"))
		field_set_text(auth, "selectedType", "gemini-api-key");
}

void filter_gemini_settings(struct json_object *settings, const struct filter_facts *facts)
{
	static const char *const turned_off[][2] = {
		{ "tools", "sandbox" },
		{ "security", "toolSandboxing" },
		{ "general", "enableAutoUpdate" },
		{ "general", "enableAutoUpdateNotification" },
		{ "privacy", "usageStatisticsEnabled" },
	};

	json_object_object_del(settings, "mcpServers");
	if (is_set("GEMINI_API_KEY"))
		choose_gemini_key(settings);
	for (size_t i = 0; i < ARRAY_SIZE(turned_off); i++)
		field_set_flag(section(settings, turned_off[i][0]), turned_off[i][1], false);
}

void filter_gemini_variables(const char *text, const struct filter_facts *facts, struct buffer *out)
{
	for (const char *line = text; *(line += strspn(line, " \t\r\n"));
	     line += strcspn(line, "\n")) {
		const char *start = strncmp(line, "export ", 7) ? line : line + 7;
		auto_free char *name = strndup(start, strcspn(start, "= \t\n"));

		if (name &&
		    keeps_variable(name, GLOBS("GEMINI_*", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*",
					       "GOOGLE_API_KEY", "GOOGLE_*_BASE_URL")))
			buffer_printf(out, "%.*s\n", (int)strcspn(line, "\n"), line);
	}
}

/* By their dotted names. The first are replaced, and the rest hold secrets or lead outside. */
static bool codex_drops(const char *name)
{
	return matches_any(
		name, GLOBS("sandbox_mode", "*.sandbox_mode", "default_permissions",
			    "*.default_permissions", "check_for_update_on_startup",
			    "features.plugins", "features.daemon_auto_start", "analytics.enabled",
			    "cli_auth_credentials_store", "sqlite_home", "log_dir", "mcp_servers*",
			    "*.mcp_servers*", "plugins*", "marketplaces*", "otel*",
			    "*shell_environment_policy.set*", "*.http_headers*", "*bearer_token"));
}

/*
 * On a terminal Codex takes no key from a variable. It offers to store it, but a placeholder lasts
 * for one sandbox. A provider of our own reads the variable each time.
 */
static const char *codex_key_variable(const char *settings, const struct filter_facts *facts)
{
	if (facts->has_login || toml_has(settings, "model_provider") ||
	    toml_has(settings, "openai_base_url"))
		return NULL;
	if (is_set("CODEX_API_KEY"))
		return "CODEX_API_KEY";
	return is_set("OPENAI_API_KEY") ? "OPENAI_API_KEY" : NULL;
}

void filter_codex_settings(const char *text, const struct filter_facts *facts, struct buffer *out)
{
	const char *variable = codex_key_variable(text, facts);

	buffer_add_text(out, "sandbox_mode = \"danger-full-access\"\n"
			     "check_for_update_on_startup = false\n");
	if (variable)
		buffer_add_text(out, "model_provider = \"sbx\"\n");
	toml_copy(text, codex_drops, out);
	/* Two sandboxes must not share a daemon. The others need more hosts. */
	toml_add(out, "features", "daemon_auto_start = false\nplugins = false\n");
	toml_add(out, "analytics", "enabled = false\n");
	if (variable)
		buffer_printf(out,
			      "[model_providers.sbx]\nname = \"OpenAI\"\n"
			      "base_url = \"https://api.openai.com/v1\"\nenv_key = \"%s\"\n",
			      variable);
}
