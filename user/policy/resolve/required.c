// SPDX-License-Identifier: MIT
#include "policy/resolve/required.h"

#include <sys/stat.h>

#include "base/path.h"

static int check_owner(const char *path, struct sbx_error *err)
{
	struct stat st;
	int ret;

	if (stat(path, &st) < 0)
		return error_system(err, errno, "cannot read the administrator's policy, %s", path);
	if (!st.st_uid && !(st.st_mode & (S_IWGRP | S_IWOTH)))
		return 0;
	ret = error_set(
		err, SBX_ERR_FORBIDDEN,
		"the administrator's policy cannot be trusted: others than root may change %s",
		path);
	error_hint(err, "run `chown root %s && chmod go-w %s`", path, path);
	return ret;
}

int required_find(struct view *view, struct sbx_error *err)
{
	auto_free char *folder = NULL;
	struct view_stat seen;
	struct stat st;

	/* Through the view, so that a policy which is kept open notices a new file. */
	view_lstat(view, SBX_REQUIRED_POLICY, &seen);
	if (lstat(SBX_REQUIRED_POLICY, &st) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	folder = path_parent(SBX_REQUIRED_POLICY);
	if (!folder)
		return error_memory(err);
	return check_owner(SBX_REQUIRED_POLICY, err) ?: check_owner(folder, err) ?: 1;
}
