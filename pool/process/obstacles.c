// SPDX-License-Identifier: MIT
/* Most obstacles fail a start with the same EPERM, and the first hides the rest. So try each. */
#include "pool/process/obstacles.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/install.h"
#include "base/mountinfo.h"
#include "base/path.h"

/* What containers' seccomp profiles tend to refuse, of the calls that a start makes. */
static const struct call {
	const char *name;
	long number;
	bool checks_privilege_first; /* so that outside the namespaces, its EPERM tells nothing */
} calls[] = {
	{ "clone3", SYS_clone3 },	  { "unshare", SYS_unshare },
	{ "mount", SYS_mount },		  { "mount_setattr", SYS_mount_setattr },
	{ "open_tree", SYS_open_tree },	  { "move_mount", SYS_move_mount, true },
	{ "fsopen", SYS_fsopen, true },	  { "fsconfig", SYS_fsconfig },
	{ "fsmount", SYS_fsmount, true },
};

struct survey {
	bool user_namespace;
	bool unshare_refused;
	char profile[256]; /* the AppArmor profile that is enforced on this process, or "" */
	struct buffer causes;
	struct buffer fixes;
};

static struct buffer *next_item(struct buffer *list, const char *separator)
{
	buffer_add_text(list, list->size ? separator : "");
	return list;
}

#define add_cause(survey, ...) buffer_printf(next_item(&(survey)->causes, "; "), __VA_ARGS__)
#define add_fix(survey, ...) buffer_printf(next_item(&(survey)->fixes, "; "), __VA_ARGS__)

/* The attempts run in a child, and return an errno or 0. */
static int enter_namespaces(const struct survey *survey, const struct call *unused)
{
	if (survey->user_namespace && unshare(CLONE_NEWUSER) < 0)
		return errno;
	return unshare(CLONE_NEWNS) < 0 ? errno : 0;
}

static int separate_mounts(const struct survey *survey, const struct call *unused)
{
	if (enter_namespaces(survey, NULL))
		return 0;
	return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ? errno : 0;
}

/* No call accepts these arguments. The first has the flags that a filter would look for. */
static int make_bad_call(const struct survey *survey, const struct call *call)
{
	long first = survey->user_namespace ? -1L : ~(long)CLONE_NEWUSER;

	if (enter_namespaces(survey, NULL) && call->checks_privilege_first)
		return 0;
	return syscall(call->number, first, -1L, -1L, -1L, -1L) < 0 ? errno : 0;
}

static int try_in_child(int (*attempt)(const struct survey *, const struct call *),
			const struct survey *survey, const struct call *call)
{
	pid_t pid = fork();
	int status;

	if (!pid)
		_exit(attempt(survey, call));
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return 0;
	/* Some filters kill instead. */
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void find_refused_calls(struct survey *survey)
{
	auto_buffer struct buffer refused = { 0 };
	auto_buffer struct buffer all = { 0 };

	for (const struct call *call = calls; call < calls + ARRAY_SIZE(calls); call++) {
		int errnum = try_in_child(make_bad_call, survey, call);

		buffer_add_text(next_item(&all, ", "), call->name);
		if (errnum != EPERM && errnum != EACCES && errnum != ENOSYS)
			continue;
		buffer_add_text(next_item(&refused, ", "), call->name);
		survey->unshare_refused |= call->number == SYS_unshare;
	}
	if (!refused.size || all.failed)
		return;
	add_cause(survey, "a seccomp filter refuses %s", refused.data);
	add_fix(survey, "allow %s, or give the container `--security-opt seccomp=unconfined`",
		all.data);
}

static bool is_in_container(void)
{
	return !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK);
}

static void advise_on_apparmor(struct survey *survey)
{
	auto_free char *loader = install_find_beside_worker(INSTALL_PROFILE_LOADER);

	if (is_in_container())
		add_fix(survey, "run the container as root with `--cap-add SYS_ADMIN --cap-add "
				"NET_ADMIN --cap-add SYS_PTRACE`, which needs no user namespace");
	else if (loader)
		add_fix(survey, "`sudo %s load` allows them to sbx alone", loader);
	else
		add_fix(survey, "`sudo make install` loads a profile that allows them to the "
				"installed sbx alone");
}

static void find_user_namespace_ban(struct survey *survey)
{
	int errnum = try_in_child(enter_namespaces, survey, NULL);

	if (!errnum || errnum == ENOMEM)
		return;
	if (errnum == ENOSPC) {
		add_cause(survey, "the limit on user namespaces or mount namespaces is reached");
		add_fix(survey, "raise the sysctl user.max_user_namespaces or "
				"user.max_mnt_namespaces");
	} else if (host_setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
		add_cause(survey, "this host has turned user namespaces off");
		add_fix(survey, "run `sudo sysctl kernel.unprivileged_userns_clone=1`, or start "
				"sbxd as root and join the group sbx");
	} else if (host_restricts_user_namespaces()) {
		add_cause(survey,
			  "AppArmor restricts user namespaces, which sbx needs without root");
		advise_on_apparmor(survey);
	} else {
		add_cause(survey, "this host forbids user namespaces (%s), as in a chroot",
			  strerrorname_np(errnum) ?: "?");
		add_fix(survey, "start sbxd as root and join the group sbx");
	}
}

static void read_profile(struct survey *survey)
{
	char *mode = NULL;

	if (file_read_into(AT_FDCWD, "/proc/self/attr/apparmor/current", survey->profile,
			   sizeof(survey->profile)) > 0)
		mode = strstr(survey->profile, " (enforce)");
	*(mode ?: survey->profile) = '\0';
}

/* Where a filter keeps the mount from being tried, the engines' own profiles are known by name. */
static void find_mount_ban(struct survey *survey)
{
	const char *name = survey->profile;

	if (strcmp(name, "docker-default") != 0 && !strstr(name, "containers-default-") &&
	    try_in_child(separate_mounts, survey, NULL) != EACCES)
		return;
	add_cause(survey, "the AppArmor profile %s forbids mounts", name);
	add_fix(survey, "give the container `--security-opt apparmor=unconfined`");
}

/* Keeps the first mount that covers a part of /proc. Stops at another proc, which may be whole. */
static int note_proc_mask(const struct mount_line *line, void *mask)
{
	if (!path_is_within(line->point, "/proc"))
		return !strcmp(line->type, "proc") && !strcmp(line->root, "/");
	/* The kernel does not count folders that are always empty. */
	if (!*(char *)mask && strcmp(line->point, "/proc") != 0 &&
	    strcmp(line->point, "/proc/sys/fs/binfmt_misc") != 0 &&
	    strcmp(line->point, "/proc/fs/nfsd") != 0)
		snprintf(mask, PATH_MAX, "%s", line->point);
	return 0;
}

static int mount_proc(const struct survey *survey, const struct call *unused)
{
	return mount("proc", "/proc", "proc", 0, NULL) < 0 ? errno : 0;
}

/* In a new user namespace, from which no mount reaches the host. */
static int mount_own_proc(const struct survey *survey, const struct call *unused)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID) < 0)
		return errno;
	return try_in_child(mount_proc, survey, NULL);
}

/* A user namespace gets a /proc of its own only if that reveals nothing. */
static void find_masked_proc(struct survey *survey)
{
	char mask[PATH_MAX] = "";

	if (mountinfo_visit(note_proc_mask, mask) || !*mask ||
	    !try_in_child(mount_own_proc, survey, NULL))
		return;
	add_cause(survey, "/proc is masked (at %.200s)", mask);
	add_fix(survey, "give the container `--security-opt systempaths=unconfined`");
}

static void need_capability(struct survey *survey, int capability, const char *name)
{
	if (prctl(PR_CAPBSET_READ, capability) == 1)
		return;
	add_cause(survey, "root lacks CAP_%s", name);
	add_fix(survey, "give the container `--cap-add %s`", name);
}

static void find_missing_capabilities(struct survey *survey)
{
	if (survey->user_namespace) {
		/* Mapping uid 0 takes it. */
		need_capability(survey, CAP_SETFCAP, "SETFCAP");
		return;
	}
	need_capability(survey, CAP_SETGID, "SETGID");
	need_capability(survey, CAP_SETPCAP, "SETPCAP");
}

void obstacles_explain(const struct pool_env *env, struct sbx_error *err)
{
	struct survey survey = { env->user_namespace };

	if (!err)
		return;
	read_profile(&survey);
	if (prctl(PR_GET_SECCOMP))
		find_refused_calls(&survey);
	if (survey.user_namespace && !survey.unshare_refused)
		find_user_namespace_ban(&survey);
	if (*survey.profile)
		find_mount_ban(&survey);
	if (survey.user_namespace)
		find_masked_proc(&survey);
	if (!geteuid())
		find_missing_capabilities(&survey);
	if (survey.causes.size && survey.fixes.size) {
		error_set(err, SBX_ERR_UNENFORCEABLE, "no sandbox can start here: %s",
			  survey.causes.data);
		error_hint(err, "%s", survey.fixes.data);
	}
	buffer_done(&survey.causes);
	buffer_done(&survey.fixes);
}
