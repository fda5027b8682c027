// SPDX-License-Identifier: MIT
#include "base/host.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/mountinfo.h"

#define SETTING_MAX 4096
/* Before the second ABI, Landlock refuses every rename between folders. */
#define LANDLOCK_ABI_MIN 2

int host_check_enforcer_name(const char *name, struct sbx_error *err)
{
	if (!strcmp(name, "auto") || !strcmp(name, "bpf") || !strcmp(name, "landlock"))
		return 0;
	return error_set(err, SBX_ERR_INVALID,
			 "there is no enforcer \"%s\": use auto, bpf or landlock", name);
}

static int take_cgroup2(const struct mount_line *line, void *path)
{
	if (strcmp(line->type, "cgroup2") != 0 || strcmp(line->root, "/") != 0)
		return 0;
	snprintf(path, PATH_MAX, "%s", line->point);
	return 1;
}

int host_find_cgroup2(char path[PATH_MAX], struct sbx_error *err)
{
	int ret;

	if (mountinfo_visit(take_cgroup2, path) > 0)
		return 0;
	ret = error_set(err, SBX_ERR_UNENFORCEABLE, "cgroup v2 is not mounted");
	error_hint(err, "mount -t cgroup2 none /sys/fs/cgroup");
	return ret;
}

/* The first line of a kernel setting, which the caller frees, or NULL. */
static char *read_setting(const char *path)
{
	auto_buffer struct buffer text = { 0 };

	if (file_read(AT_FDCWD, path, SETTING_MAX, &text))
		return NULL;
	return strndup(text.data, strcspn(text.data, "\n"));
}

static bool list_has(const char *list, const char *name)
{
	size_t size = strlen(name);

	for (; list; list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL)
		if (!strncmp(list, name, size) && (!list[size] || list[size] == ','))
			return true;
	return false;
}

int host_lsm_error(const char *name, struct sbx_error *err)
{
	auto_free char *active = read_setting("/sys/kernel/security/lsm");
	int ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			    "%s is not among the kernel's active security modules (%s)", name,
			    active ?: "securityfs is not mounted, so they are unknown");

	error_hint(err,
		   "add lsm=%s,%s to the kernel's command line (with GRUB: GRUB_CMDLINE_LINUX in "
		   "/etc/default/grub, then update-grub) and reboot",
		   active ?: "THE_PRESENT_LIST", name);
	return ret;
}

/* Before 6.1.54 a recursion guard can skip an LSM program. Debian's "6.1.0-N" hides the number. */
static bool kernel_is_too_old(const struct utsname *name)
{
	const char *debian = strstr(name->version, "Debian ");
	char *rest = debian ? (char *)debian + strlen("Debian ") : (char *)name->release;
	unsigned long version = 0;

	for (int part = 0; part < 3; part++)
		version = version * 1000 + strtoul(rest + (part && *rest == '.'), &rest, 10);
	return version < 6001054;
}

/* The programs find a task's sandbox by its depth below the real root, which has no such file. */
static bool is_in_cgroup_namespace(void)
{
	char top[PATH_MAX], type[PATH_MAX + 16];

	if (host_find_cgroup2(top, NULL))
		return false;
	snprintf(type, sizeof(type), "%s/cgroup.type", top);
	return !access(type, F_OK);
}

int host_check_bpf(struct sbx_error *err)
{
	auto_free char *active = read_setting("/sys/kernel/security/lsm");
	struct utsname name;
	int ret = 0;

	if (!uname(&name) && kernel_is_too_old(&name)) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "Linux %s is too old for BPF-LSM",
				name.release);
		error_hint(err, "use Linux 6.1.54 or later");
	} else if (access("/sys/kernel/btf/vmlinux", F_OK)) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "the kernel has no BTF");
		error_hint(err, "use a kernel with CONFIG_DEBUG_INFO_BTF and CONFIG_BPF_LSM");
	} else if (active && !list_has(active, "bpf")) {
		ret = host_lsm_error("bpf", err);
	} else if (!geteuid() && is_in_cgroup_namespace()) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE,
				"BPF-LSM cannot be used from a container's cgroup namespace");
		error_hint(err, "run sbxd on the host");
	}
	return ret;
}

int host_landlock_abi(struct sbx_error *err)
{
	int abi =
		(int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	int ret;

	if (abi >= LANDLOCK_ABI_MIN)
		return abi;
	if (abi < 0 && errno == EOPNOTSUPP)
		return host_lsm_error("landlock", err);
	if (abi < 0 && errno == EPERM) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "a seccomp filter refuses Landlock");
		error_hint(err, "allow landlock_create_ruleset, landlock_add_rule and "
				"landlock_restrict_self");
		return ret;
	}
	ret = error_set(err, SBX_ERR_UNENFORCEABLE, "the kernel offers %s Landlock",
			abi < 0 ? "no" : "too old a");
	error_hint(err,
		   "use Linux 6.1 or later with CONFIG_SECURITY_LANDLOCK, and in a container a "
		   "seccomp profile that allows it");
	return ret;
}

/* In a child. Returns the errno of what an outer filter refuses, which is EBUSY for a listener. */
static int try_supervising(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	char byte = 0;
	const struct iovec one = { &byte, 1 };
	int listener = -1;

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
					SECCOMP_FILTER_FLAG_NEW_LISTENER |
						SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
					&(struct sock_fprog){ 1, &allow });
	if (listener < 0 || process_vm_readv(getpid(), &one, 1, &one, 1, 0) < 0 ||
	    pidfd_getfd(pidfd_open(getpid(), 0), listener, 0) < 0)
		return errno;
	return 0;
}

static int check_outer_filter(struct sbx_error *err)
{
	int status = 0, ret;
	pid_t pid = fork();

	if (!pid)
		_exit(try_supervising());
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_system(err, errno, "cannot try a supervisor");
	if (!status)
		return 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EBUSY) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE,
				"the seccomp listener is taken: a process can have only one");
		error_hint(err, "start sbx outside the program or container that holds it");
		return ret;
	}
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"a seccomp filter refuses the calls that a supervisor makes");
	error_hint(err, "allow seccomp, process_vm_readv, process_vm_writev and pidfd_getfd");
	return ret;
}

int host_check_supervisor(bool user_namespace, struct sbx_error *err)
{
	int ret;

	if (host_setting_is("/proc/sys/kernel/yama/ptrace_scope", "3")) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE,
				"Yama's ptrace_scope is 3, so no process may read another's calls");
		error_hint(err, "set kernel.yama.ptrace_scope to 2 or less, and reboot");
		return ret;
	}
	if (!user_namespace && prctl(PR_CAPBSET_READ, CAP_SYS_PTRACE) != 1) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "the agent lacks CAP_SYS_PTRACE");
		error_hint(err, "give it that capability: for a container, `--cap-add SYS_PTRACE`");
		return ret;
	}
	return prctl(PR_GET_SECCOMP) ? check_outer_filter(err) : 0;
}

int host_check_outside(struct sbx_error *err)
{
	auto_free char *first = prctl(PR_GET_SECCOMP) ? read_setting("/proc/1/comm") : NULL;
	int ret;

	if (!first || strcmp(first, "sbx-worker") != 0)
		return 0;
	ret = error_set(
		err, SBX_ERR_UNAVAILABLE,
		"this runs inside an sbx sandbox, which can neither start another nor reach an agent");
	error_hint(err,
		   "run the command as it is, since it is confined already, or use sbx outside");
	return ret;
}

bool host_setting_is(const char *path, const char *value)
{
	auto_free char *found = read_setting(path);

	return found && !strcmp(found, value);
}

bool host_restricts_user_namespaces(void)
{
	return host_setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
}
