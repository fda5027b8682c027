// SPDX-License-Identifier: MIT
#include "pool/worker/files/refusal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "pool/worker/files/place.h"

/* A mask has mode 0, and a folder that was emptied and may not be listed 0111. */
static bool is_cover(const char *path, const struct statx *found)
{
	struct statfs fs;

	return found->stx_attributes & STATX_ATTR_MOUNT_ROOT && !(found->stx_mode & 0666) &&
	       !statfs(path, &fs) && fs.f_type == TMPFS_MAGIC && fs.f_flags & ST_RDONLY;
}

/* Whether the look-up of PATH ends at a mount that sbx put there to keep the sandbox out. */
static bool ends_at_cover(const char *path)
{
	auto_free char *at = strdup(path);

	for (int steps = 0; at && steps < FILES_DEPTH_MAX; steps++) {
		struct statx found;
		char *next;

		if (statx(AT_FDCWD, at, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MODE, &found) < 0)
			next = place_parent(at);
		else if (S_ISLNK(found.stx_mode))
			next = place_follow(at);
		else
			return is_cover(at, &found);
		free(at);
		at = next;
	}
	return false;
}

/* Neither enforcer checks access(), so it shows what the file modes alone allow. */
static bool modes_allow(enum use use, const char *path)
{
	auto_free char *parent = NULL;

	if (use == USE_LOOK)
		return false;
	if (use != USE_NAME && !access(path, use == USE_READ ? R_OK : W_OK))
		return true;
	if (use != USE_NAME && errno != ENOENT)
		return errno == EROFS;
	parent = place_parent(path);
	return parent && (!access(parent, W_OK | X_OK) || errno == EROFS);
}

bool refusal_is_policy(const struct operation *op, int errnum, enum use use, const char *path)
{
	switch (abs(errnum)) {
	case EACCES:
		return modes_allow(use, path) || (op->masked && ends_at_cover(path));
	case EROFS:
		return op->sealed;
	case EBUSY:
		return op->sealed && use == USE_NAME;
	default:
		return false;
	}
}

int refusal_by_policy(struct operation *op, const char *action, const char *path)
{
	int ret = error_set(op->err, SBX_ERR_POLICY_DENIED, "the sandbox's policy denies it");

	error_prefix(op->err, "cannot %s %s", action, path);
	error_hint(op->err, "`sbxctl policy explain` names the rule");
	return ret;
}

int refusal_report(struct operation *op, int errnum, enum use use, const char *action,
		   const char *path)
{
	if (refusal_is_policy(op, errnum, use, path))
		return refusal_by_policy(op, action, path);
	return error_system(op->err, errnum, "cannot %s %s", action, path);
}
