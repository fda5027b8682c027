// SPDX-License-Identifier: MIT
#include "pool/privdrop.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/system.h"

int privdrop_descriptors(int *fds, int count)
{
	int moved[PRIVDROP_FDS_MAX], null_fd = -1;

	for (int fd = 0; fd < count; fd++) {
		if (fds[fd] < 0 && null_fd < 0 &&
		    (null_fd = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
			return -errno;
		moved[fd] = fcntl(fds[fd] < 0 ? null_fd : fds[fd], F_DUPFD, count);
		if (moved[fd] < 0)
			return -errno;
	}
	for (int fd = 0; fd < count; fd++) {
		if (dup3(moved[fd], fd, fd == count - 1 ? O_CLOEXEC : 0) < 0)
			return -errno;
		fds[fd] = fd;
	}
	closefrom(count);
	signals_reset();
	umask(022);
	return setsid() < 0 || chdir("/") < 0 ? -errno : 0;
}

/* Done while still root, so that the new keyring does not count against a user's small quota. */
int privdrop_keyring(void)
{
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0)
		return 0;
	return errno == ENOSYS || errno == EPERM ? 0 : -errno;
}

int privdrop_identity(const struct identity *id)
{
	if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(id->group_count, id->groups) ||
	    setresgid(id->gid, id->gid, id->gid) || setresuid(id->uid, id->uid, id->uid))
		return -errno;
	/* With fs.suid_dumpable=1, only its capabilities would guard this copy of the agent. */
	return prctl(PR_SET_DUMPABLE, 0) ? -errno : 0;
}

int privdrop_capabilities(const cap_value_t *kept, int count)
{
	cap_t set = cap_init();
	int ret = 0;

	if (!set)
		return -ENOMEM;
	if ((count && (cap_set_flag(set, CAP_PERMITTED, count, kept, CAP_SET) ||
		       cap_set_flag(set, CAP_EFFECTIVE, count, kept, CAP_SET))) ||
	    cap_set_proc(set))
		ret = -errno;
	cap_free(set);
	return ret;
}

int privdrop_bounding_set(const cap_value_t *kept, int count)
{
	uint64_t spared = 0;

	for (int i = 0; i < count; i++)
		spared |= 1ULL << kept[i];
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
		if (!(spared >> capability & 1) && cap_get_bound(capability) &&
		    prctl(PR_CAPBSET_DROP, capability))
			return -errno;
	return 0;
}

int privdrop_all_but(const cap_value_t *passed_on, int count)
{
	cap_t set = cap_get_proc();
	int ret;

	if (!set)
		return -ENOMEM;
	/* The bounding set limits what can become inheritable, but not what is inherited. */
	if (cap_set_flag(set, CAP_INHERITABLE, count, passed_on, CAP_SET) || cap_set_proc(set) ||
	    privdrop_bounding_set(NULL, 0) || cap_clear_flag(set, CAP_EFFECTIVE) ||
	    cap_fill(set, CAP_PERMITTED, CAP_INHERITABLE) || cap_set_proc(set))
		ret = -errno;
	else
		ret = 0;
	for (int i = 0; !ret && i < count; i++)
		ret = cap_set_ambient(passed_on[i], CAP_SET) ? -errno : 0;
	cap_free(set);
	return ret;
}
