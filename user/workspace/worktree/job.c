// SPDX-License-Identifier: MIT
#include "workspace/worktree/job.h"

#include <fcntl.h>
#include <string.h>

#include "base/field.h"
#include "base/file.h"
#include "base/system.h"
#include "policy/limits.h"

/* It holds a version, the base and the path. */
#define REGISTRATION_FILE "claim"
#define REPORTED_MAX 1000

void job_done(struct job *job)
{
	for (int i = 0; i < TEXTS; i++)
		buffer_done(&job->texts[i]);
	close_fd(&job->real.common_fd);
	json_object_put(job->left);
}

int job_open(struct job *job, const char *common)
{
	const struct workspace *workspace = job->workspace;
	struct buffer *texts = job->texts;

	buffer_printf(&texts[TEXT_NAME], "sbx-%s", workspace->id);
	buffer_printf(&texts[TEXT_REF], HEADS "sbx/%s", workspace->id);
	buffer_printf(&texts[TEXT_TREE], "%s/" WORKSPACE_TREE, workspace->folder);
	buffer_printf(&texts[TEXT_OWN], "%s/" WORKSPACE_TREE "/.git", workspace->folder);
	buffer_printf(&texts[TEXT_SHARED], "%s/git", workspace->folder);
	buffer_printf(&texts[TEXT_SEEN], "%s/seen", workspace->folder);
	buffer_printf(&texts[TEXT_ENTRY], "%s/worktrees/sbx-%s", common, workspace->id);
	buffer_add_text(&texts[TEXT_COMMON], common);
	for (int i = 0; i < TEXTS; i++)
		if (texts[i].failed)
			return error_memory(job->err);
	job->tree = texts[TEXT_TREE].data;
	job->entry = (struct gitrepo_entry){ texts[TEXT_COMMON].data, texts[TEXT_NAME].data,
					     texts[TEXT_REF].data,
					     gitrepo_has_reftable(texts[TEXT_SHARED].data) };
	job->real = (struct git_scope){ texts[TEXT_SHARED].data,
					.common_fd = open_exact(AT_FDCWD, common),
					.timeout_ms = GIT_TIMEOUT_MS };
	if (job->real.common_fd < 0)
		return error_system(job->err, job->real.common_fd, "cannot open %s", common);
	return 0;
}

int job_register(const struct job *job)
{
	auto_buffer struct buffer text = { 0 };
	int ret;

	buffer_printf(&text, "2 %s %s", job->base.id, job->entry.common);
	ret = text.failed ? -ENOMEM
			  : file_replace(job->workspace->folder_fd, REGISTRATION_FILE, text.data,
					 text.size, 0600);
	return ret ? error_system(job->err, ret, "cannot write to %s", job->workspace->folder) : 0;
}

int job_load_registration(struct job *job)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(job->workspace->folder_fd, REGISTRATION_FILE, GIT_FILE_MAX, &text);
	int end = 0;

	if (ret == -ENOENT)
		return 0;
	if (ret)
		return error_system(job->err, ret, "cannot read %s/" REGISTRATION_FILE,
				    job->workspace->folder);
	if (!text.size || sscanf(text.data, "%*1[12] %64[0-9a-f] %n", job->base.id, &end) != 1)
		return error_set(job->err, SBX_ERR_INVALID,
				 "%s/" REGISTRATION_FILE
				 " is damaged, or from another version of sbx",
				 job->workspace->folder);
	job->is_linked = *text.data == '1';
	return job_open(job, text.data + end) ?: 1;
}

int job_unregister(const struct job *job)
{
	int ret = gitrepo_remove_entry(&job->entry, job->err);

	if (ret)
		return ret;
	if (unlinkat(job->workspace->folder_fd, REGISTRATION_FILE, 0) < 0)
		return error_system(job->err, errno, "cannot write to %s", job->workspace->folder);
	return 0;
}

int job_get_id(const struct job *job, const struct git_scope *scope, const char *const *args,
	       bool optional, struct commit *out)
{
	auto_buffer struct buffer text = { 0 };
	int ret = (optional ? git_ask : git_run)(scope, args, &text, job->err);

	if (ret < 0)
		return ret;
	snprintf(out->id, sizeof(out->id), "%s", text.data ?: "");
	return 0;
}

int job_peel(const struct job *job, const struct git_scope *scope, const char *name,
	     const char *type, struct commit *out)
{
	auto_buffer struct buffer spec = { 0 };

	buffer_printf(&spec, "%s^{%s}", name, type);
	if (spec.failed)
		return error_memory(job->err);
	return job_get_id(job, scope, GIT_ARGS("rev-parse", "-q", "--verify", spec.data), true,
			  out);
}

/* Without --no-deref, a branch that a sandbox made a symbolic ref would move another. */
int job_set_ref(const struct job *job, const char *ref, const struct commit *commit)
{
	return git_run(&job->real, GIT_ARGS("update-ref", "--no-deref", ref, commit->id), NULL,
		       job->err);
}

void job_leave(struct job *job, const char *name, const char *reason)
{
	struct json_object *item;

	job->left = job->left ?: json_object_new_array();
	if (job->left_count++ >= REPORTED_MAX || !job->left)
		return;
	item = json_object_new_object();
	field_set_escaped(item, "name", name);
	field_set_text(item, "reason", reason);
	json_object_array_add(job->left, item);
}
