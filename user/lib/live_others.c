// SPDX-License-Identifier: MIT
#include "lib/live_others.h"

#include <fcntl.h>
#include <linux/keyctl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/install.h"
#include "base/jsonc.h"
#include "base/system.h"
#include "lib/sandbox.h"

#define PATIENCE_US 60000000
#define ENDING_MS 5000
#define REPORT_MAX (4U << 20)

/* All that the child needs, since it may not allocate. */
struct errand {
	const char *argv[10];
	const char **env;
	uid_t uid;
	gid_t gid;
	struct buffer groups;
};

/* Whoever has a session's keyring can read its keys, whatever their uid. */
static bool leave_keyring(void)
{
	return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0 || errno == ENOSYS ||
	       errno == EPERM;
}

/* The user controls the program, so it gets nothing of root's: no terminal, folder or keys. */
static _Noreturn void run_errand(const struct errand *errand, int output_fd)
{
	const int null_fd = open("/dev/null", O_RDWR);

	signals_reset();
	if (dup2(output_fd, 1) >= 0 && dup2(null_fd, 0) >= 0 && dup2(null_fd, 2) >= 0 &&
	    !close_range(3, ~0U, 0) && setsid() > 0 && !chdir("/") && leave_keyring() &&
	    !syscall(SYS_setgroups, errand->groups.size / sizeof(gid_t), errand->groups.data) &&
	    !syscall(SYS_setresgid, errand->gid, errand->gid, errand->gid) &&
	    !syscall(SYS_setresuid, errand->uid, errand->uid, errand->uid))
		execve(errand->argv[0], (char **)errand->argv, (char **)errand->env);
	_exit(1);
}

static struct json_object *read_report(int fd)
{
	const uint64_t deadline_us = clock_now_us() + PATIENCE_US;
	auto_buffer struct buffer text = { 0 };
	char piece[4096];
	ssize_t got = 1;

	for (uint64_t now_us;
	     got > 0 && text.size < REPORT_MAX && (now_us = clock_now_us()) < deadline_us;) {
		if (poll(&(struct pollfd){ fd, POLLIN }, 1, (int)((deadline_us - now_us) / 1000)) <=
		    0)
			continue;
		got = read(fd, piece, sizeof(piece));
		buffer_add(&text, piece, got > 0 ? got : 0);
	}
	return json_tokener_parse(text.data ?: "");
}

/* A process that its user traces cannot be reaped until they let go, which may be never. */
static void end_errand(pid_t pid)
{
	auto_close int pidfd = pidfd_open(pid, 0);

	kill(pid, SIGKILL);
	if (pidfd >= 0)
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, ENDING_MS));
	waitpid(pid, NULL, WNOHANG);
}

static struct json_object *perform(const struct errand *errand)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct json_object *report;
	pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : _Fork();

	if (!pid)
		run_errand(errand, ends[1]);
	if (pid < 0)
		return NULL;
	close_fd(&ends[1]);
	report = read_report(ends[0]);
	end_errand(pid);
	return report;
}

/* Runs `sbxctl policy reload` as the owner of that sandbox, with the variables that it had. */
static struct json_object *reload_as_owner(struct sbx_client *client, const char *name,
					   uint64_t flags, struct json_object *owner)
{
	struct json_object *groups = jsonc_get(owner, "groups"), *report = NULL;
	auto_free char *program = install_find(INSTALL_CLIENT);
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	struct errand errand = {
		{ program, "policy", "reload", "--json", "--socket", client->socket, name,
		  flags & SBX_POLICY_BEST_EFFORT ? "--best-effort" : NULL },
		.uid = field_number(owner, "uid"),
		.gid = field_number(owner, "gid"),
	};

	if (!program || !errand.uid || !field_get(owner, "gid", json_type_int) ||
	    sandbox_attach(client, field_text(owner, "sandbox"), &sandbox, NULL))
		return NULL;
	for (size_t i = 0; i < jsonc_count(groups); i++)
		buffer_add(&errand.groups,
			   &(gid_t){ json_object_get_uint64(jsonc_item(groups, i)) },
			   sizeof(gid_t));
	errand.env = field_texts(sandbox->profile->json, "resolved_with");
	if (errand.env && !errand.groups.failed)
		report = perform(&errand);
	free((void *)errand.env);
	buffer_done(&errand.groups);
	return report;
}

static struct json_object *find(struct json_object *list, const char *id)
{
	for (size_t i = 0; i < jsonc_count(list); i++)
		if (!strcmp(field_text(jsonc_item(list, i), "sandbox") ?: "", id))
			return jsonc_item(list, i);
	return NULL;
}

static void add_outcome(struct json_object *all, struct json_object *owner,
			struct json_object *report)
{
	const char *id = field_text(owner, "sandbox") ?: "";
	struct json_object *outcome = json_object_get(find(jsonc_get(report, "sandboxes"), id));

	if (!outcome) {
		outcome = json_object_new_object();
		field_set_text(outcome, "sandbox", id);
		field_set_flag(outcome, "changed", false);
		field_set_texts(outcome, "fixed", (const char *[]){ NULL });
		field_set_text(outcome, "error",
			       field_flag(owner, "shadowed")
				       ? "its owner has a policy of their own by that name"
				       : "the policy could not be resolved as its owner");
	}
	field_set_number(outcome, "uid", field_number(owner, "uid"));
	json_object_array_add(all, outcome);
}

void live_change_others(struct sbx_client *client, const char *name, uint64_t flags,
			struct json_object *sandboxes, struct json_object *all)
{
	for (size_t first = 0; first < jsonc_count(sandboxes); first++) {
		struct json_object *owner = jsonc_item(sandboxes, first);
		auto_json struct json_object *report = NULL;

		if (find(all, field_text(owner, "sandbox") ?: ""))
			continue;
		if (!field_flag(owner, "shadowed"))
			report = reload_as_owner(client, name, flags, owner);
		for (size_t i = first; i < jsonc_count(sandboxes); i++)
			if (field_number(jsonc_item(sandboxes, i), "uid") ==
			    field_number(owner, "uid"))
				add_outcome(all, jsonc_item(sandboxes, i), report);
	}
}
