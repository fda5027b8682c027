// SPDX-License-Identifier: MIT
#include "author/init/init.h"

#include <regex.h>
#include <string.h>

/* In a URL, or in git's USER@HOST:PATH. */
#define GITHUB_REMOTE "^([a-z+]+://)?([^/@]*@)?(ssh\\.|www\\.)?github\\.com[:/]"

static const struct {
	const char *preset;
	void (*survey)(struct draft *draft);
	const char *markers[8];
} toolchains[] = {
	{ "node", survey_node, { "package.json" } },
	{ "python",
	  survey_python,
	  { "pyproject.toml", "requirements.txt", "requirements-dev.txt", "setup.py", "setup.cfg",
	    "Pipfile" } },
	{ "rust", survey_rust, { "Cargo.toml" } },
	{ "go", survey_go, { "go.mod", "go.work" } },
	{ "java",
	  NULL,
	  { "pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle",
	    "settings.gradle.kts" } },
};

/* `git config` only reads, so it is safe on a repository that nobody has vetted. */
static bool has_github_remote(struct draft *draft)
{
	const char *const argv[] = {
		"git", "-C", draft->workspace, "config", "--get-regexp", "^remote\\..*url$", NULL,
	};
	auto_buffer struct buffer answer = { 0 };
	bool found = false;
	regex_t github;

	if (tool_ask(draft, argv, NULL, &answer) ||
	    regcomp(&github, GITHUB_REMOTE, REG_EXTENDED | REG_ICASE | REG_NOSUB))
		return false;
	for (char *line, *rest = answer.data; !found && (line = strsep(&rest, "\n"));)
		found = strsep(&line, " ") && line && !regexec(&github, line, 0, NULL, 0);
	regfree(&github);
	return found;
}

int init_compose(struct draft *draft, struct buffer *text, struct sbx_error *err)
{
	draft->said = json_object_new_object();
	if (!draft->said)
		return error_memory(err);
	project_list_folders(draft);
	draft_extend(draft, "workspace");
	for (size_t i = 0; i < ARRAY_SIZE(toolchains); i++) {
		if (!project_has(draft, toolchains[i].markers))
			continue;
		draft_extend(draft, toolchains[i].preset);
		if (toolchains[i].survey)
			toolchains[i].survey(draft);
	}
	if (has_github_remote(draft))
		draft_extend(draft, "github");
	draft_write(draft, text);
	return text->failed ? error_memory(err) : 0;
}
