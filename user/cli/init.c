// SPDX-License-Identifier: MIT
#include "cli/init.h"

#include <fcntl.h>
#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/path.h"

#define DEFAULT_FILE "sbx.json"
#define PATIENCE_MS 10000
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

static int compose(const char *workspace, uint64_t patience_ms, struct buffer *text,
		   struct sbx_error *err)
{
	auto_cleanup(draft_done) struct draft draft = { workspace, patience_ms,
							.said = json_object_new_object() };

	if (!draft.said)
		return error_memory(err);
	project_list_folders(&draft);
	draft_extend(&draft, "workspace");
	for (size_t i = 0; i < ARRAY_SIZE(toolchains); i++) {
		if (!project_has(&draft, toolchains[i].markers))
			continue;
		draft_extend(&draft, toolchains[i].preset);
		if (toolchains[i].survey)
			toolchains[i].survey(&draft);
	}
	if (has_github_remote(&draft))
		draft_extend(&draft, "github");
	draft_write(&draft, text);
	return text->failed ? error_memory(err) : 0;
}

static int refuse_existing(const char *path, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_INVALID, "%s exists already", path);

	error_hint(err, "name another file, or - to print the policy");
	return ret;
}

static int save(const char *path, const struct buffer *text, struct sbx_error *err)
{
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	int ret = fd < 0 ? -errno : file_write_fd(fd, text->data, text->size);

	if (ret == -EEXIST)
		return refuse_existing(path, err);
	if (ret && fd >= 0)
		unlink(path);
	return ret ? error_system(err, ret, "cannot write %s", path) : 0;
}

int policy_init(struct cli *cli)
{
	const char *folder = cli->options[OPTION_WORKSPACE];
	const char *file = cli->operands[0];
	auto_free char *usual = folder ? path_join(folder, DEFAULT_FILE) : strdup(DEFAULT_FILE);
	auto_free char *workspace = realpath(folder ?: ".", NULL);
	auto_closedir DIR *dir = workspace ? opendir(workspace) : NULL;
	auto_buffer struct buffer text = { 0 };
	bool prints = file && !strcmp(file, "-");
	uint64_t patience_ms = PATIENCE_MS;
	struct stat st;
	int ret;

	if (!dir)
		return error_system(cli->err, errno, "cannot open the workspace %s", folder ?: ".");
	file = file ?: usual;
	if (!file)
		return error_memory(cli->err);
	if (!prints && !lstat(file, &st))
		return refuse_existing(file, cli->err);
	ret = cli_duration(cli, OPTION_TIMEOUT, &patience_ms);
	ret = ret ?: compose(workspace, patience_ms, &text, cli->err);
	if (ret)
		return ret;
	if (prints) {
		fputs(text.data, stdout);
		return 0;
	}
	ret = save(file, &text, cli->err);
	if (!ret)
		cli_say("wrote %s: read it, then give it to `sbxctl run -p`", file);
	return ret;
}
