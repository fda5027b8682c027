// SPDX-License-Identifier: MIT
#include "workspace/overlay/apply_policy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "policy/rule.h"
#include "rules/git/review.h"

struct policy_check {
	const struct policy *policy;
	int base_fd, upper_fd;
	char why[GIT_WHY_SIZE];
};

static unsigned int rights_at(const void *policy, const char *path)
{
	return policy_rights(policy, path);
}

static int read_side(int top_fd, const char *path, const struct stamp *stamp, struct buffer *out)
{
	auto_close int fd = S_ISREG(stamp->mode) ? open_exact(top_fd, path) : -EBADFD;
	char name[32];
	struct stat st;

	if (!stamp->mode)
		return 0;
	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return -EBADFD;
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	return file_read(AT_FDCWD, name, GIT_CONFIG_MAX, out);
}

/* The file is copied as it is, so it must be just what a review would install. */
static bool passes_review(struct policy_check *check, const struct change *change, const char *path)
{
	auto_buffer struct buffer before = { 0 };
	auto_buffer struct buffer after = { 0 };
	auto_free char *room = NULL;
	struct git_review review;

	if (git_file_kind(path) == GIT_FILE_OTHER ||
	    read_side(check->base_fd, change->path, &change->before, &before) ||
	    read_side(check->upper_fd, change->path, &change->after, &after))
		return false;
	room = malloc(GIT_REVIEW_ROOM(after.size));
	review = (struct git_review){ path,	     before.data,
				      after.data,    before.size,
				      after.size,    rights_at,
				      check->policy, { room, GIT_REVIEW_ROOM(after.size) } };
	if (room && git_review(&review))
		return review.out.size == after.size && !memcmp(room, after.data ?: "", after.size);
	snprintf(check->why, sizeof(check->why), "%s", review.why);
	return false;
}

/* Returns 0 if the policy allows it, 1 with *RULE if not, or -errno. */
static int check_change(struct policy_check *check, const struct change *change, const char **rule)
{
	bool link = S_ISLNK(change->before.mode) || S_ISLNK(change->after.mode);
	bool fills =
		change->after.mode && !S_ISDIR(change->after.mode) && change->kind != CHANGE_MODE;
	unsigned int missing = SBX_RIGHT_WRITE;
	auto_free char *path = path_join(check->policy->workspace, change->path);
	const struct rule *denier;
	struct decision decision;

	if (!path)
		return -ENOMEM;
	if (link)
		missing |= SBX_RIGHT_SYMLINK;
	if ((change->before.mode ^ change->after.mode) & S_IFMT)
		missing |= SBX_RIGHT_NAME;
	if (fills)
		missing |= SBX_RIGHT_FILL;
	if (S_ISLNK(change->after.mode))
		missing |= SBX_RIGHT_POINT;
	path_normalise(path);
	policy_decide(check->policy, path, &decision);
	missing &= ~decision.granted | decision.denied;
	if (!missing || (missing == SBX_RIGHT_FILL && passes_review(check, change, path)))
		return 0;
	denier = decision.denied_by[__builtin_ctz(missing)];
	*rule = denier ? denier->text : "no grant: fs.write";
	return 1;
}

int apply_check_policy(const struct policy *policy, const struct changes *changes, int base_fd,
		       int upper_fd, struct sbx_error *err)
{
	struct policy_check check = { policy, base_fd, upper_fd };

	for (size_t i = 0; !(policy->flags & SBX_TABLE_AUDIT) && i < changes->count; i++) {
		const struct change *change = &changes->items[i];
		const char *rule = NULL;
		int ret = check_change(&check, change, &rule);

		if (ret < 0)
			return error_memory(err);
		if (!ret)
			continue;
		ret = error_set(err, SBX_ERR_POLICY_DENIED,
				"nothing was applied: the policy forbids %s %.500s (%s)",
				change->after.mode ? "writing" : "deleting", change->path,
				check.why[0] ? check.why : rule);
		error_hint(err, "undo that change in the sandbox, and apply again");
		return ret;
	}
	return 0;
}
