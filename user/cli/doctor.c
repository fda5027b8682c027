// SPDX-License-Identifier: MIT
/* What this host has and lacks. The verdict comes from starting a real sandbox. */
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "lib/client.h"

static void add_check(struct json_object *checks, const char *name, bool ok, const char *detail,
		      const char *fix)
{
	struct json_object *check = json_object_new_object();

	field_set_text(check, "name", name);
	field_set_flag(check, "ok", ok);
	field_set_text(check, "detail", detail);
	field_set(check, "fix", !ok && fix && *fix ? json_object_new_string(fix) : NULL);
	json_object_array_add(checks, check);
}

static void add_failure(struct json_object *checks, const char *name, const struct sbx_error *err)
{
	add_check(checks, name, false, err->message, err->hint);
}

/* Adds the reason that the agent gave under KEY, if it gave one. */
static bool add_agent_reason(struct json_object *checks, const char *name,
			     const struct sbx_client *client, const char *key)
{
	struct json_object *reason =
		client ? field_get(client->hello.json, key, json_type_object) : NULL;

	if (reason)
		add_check(checks, name, false, field_text(reason, "message"),
			  field_text(reason, "hint"));
	return reason;
}

static void check_agent(struct json_object *checks, const struct cli *cli)
{
	const struct sbx_connect_opts opts = { sizeof(opts), SBX_CONNECT_SHARED,
					       cli->options[OPTION_SOCKET] };
	struct sbx_client *shared = NULL;
	struct sbx_error err;

	if (sbx_connect(&opts, &shared, &err)) {
		error_prefix(&err, "runs are not warm, and no sandbox outlasts its command");
		add_failure(checks, "agent", &err);
	} else {
		add_check(checks, "agent", true, "sbxd is running", NULL);
	}
	sbx_disconnect(shared);
}

static void check_bpf(struct json_object *checks, const struct sbx_client *client)
{
	struct sbx_error err;

	if (client && !strcmp(client->host.enforcer, "bpf"))
		add_check(checks, "bpf-lsm", true, "the agent proved it with a denial", NULL);
	else if (host_check_bpf(&err))
		add_failure(checks, "bpf-lsm", &err);
	else if (!add_agent_reason(checks, "bpf-lsm", client, "passed_over"))
		add_check(checks, "bpf-lsm", false, "no agent uses it",
			  "`sudo sbxd --enforcer bpf` tries it, and says why if it fails");
}

static void check_landlock(struct json_object *checks)
{
	struct sbx_error err;
	int abi = host_landlock_abi(&err);
	char detail[32];

	snprintf(detail, sizeof(detail), "ABI %d", abi);
	if (abi < 0)
		add_failure(checks, "landlock", &err);
	else
		add_check(checks, "landlock", true, detail, NULL);
}

/* Only the landlock enforcer has a use for one. */
static void check_supervisor(struct json_object *checks, const struct sbx_client *client)
{
	if (client && client->host.supervises)
		add_check(checks, "supervisor", true,
			  "it holds globs and absent names, and reports denials", NULL);
	else
		add_agent_reason(checks, "supervisor", client, "no_supervisor");
}

static void check_user_namespaces(struct json_object *checks)
{
	struct sbx_error err;
	pid_t pid = fork();
	int status = 0;

	if (!pid)
		_exit(unshare(CLONE_NEWUSER) || unshare(CLONE_NEWNS) ? errno : 0);
	if (pid > 0 && waitpid(pid, &status, 0) == pid && !status) {
		add_check(checks, "user-namespaces", true, "allowed, so sbx can work without root",
			  NULL);
		return;
	}
	host_user_namespace_error(pid < 0 ? errno : WEXITSTATUS(status), &err);
	add_failure(checks, "user-namespaces", &err);
}

static void check_cgroups(struct json_object *checks, const struct sbx_client *client)
{
	unsigned int limits = client ? client->host.limits : 0;
	char path[PATH_MAX], detail[96];
	struct sbx_error err;

	if (host_find_cgroup2(path, &err))
		add_failure(checks, "cgroup-v2", &err);
	else if (!add_agent_reason(checks, "cgroup-v2", client, "no_cgroups"))
		add_check(checks, "cgroup-v2", true, path, NULL);
	snprintf(detail, sizeof(detail), "memory: %s, pids: %s, cpus: %s",
		 limits & HOST_LIMIT_MEMORY ? "yes" : "no", limits & HOST_LIMIT_PIDS ? "yes" : "no",
		 limits & HOST_LIMIT_CPU ? "yes" : "no");
	add_check(
		checks, "limits", limits == (HOST_LIMIT_MEMORY | HOST_LIMIT_PIDS | HOST_LIMIT_CPU),
		detail,
		"they need cgroup v2 controllers: boot with systemd.unified_cgroup_hierarchy=1, and "
		"without root run under `systemd-run --user --scope`");
}

static bool check_sandbox(struct json_object *checks, struct cli *cli)
{
	cli->options[OPTION_POLICY] = "read-only";
	cli->options[OPTION_WORKSPACE] = "/";
	if (cli_open_policy(cli, false) ||
	    sbx_acquire(cli->policy, NULL, &cli->sandbox, cli->err) ||
	    sbx_ping(cli->sandbox, cli->err)) {
		add_failure(checks, "sandbox", cli->err);
		return false;
	}
	add_check(checks, "sandbox", true, "one was started", NULL);
	return true;
}

static void show_report(struct json_object *report)
{
	struct json_object *checks = field_get(report, "checks", json_type_array);

	for (size_t i = 0; i < json_object_array_length(checks); i++) {
		struct json_object *check = json_object_array_get_idx(checks, i);

		cli_print("%-3s %-16s %s", field_flag(check, "ok") ? "ok" : "no",
			  field_text(check, "name"), field_text(check, "detail"));
		if (field_text(check, "fix"))
			cli_print("%20s fix: %s", "", field_text(check, "fix"));
	}
	cli_print("enforcer: %s", field_text(report, "enforcer") ?: "none works here");
}

static int doctor(struct cli *cli)
{
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *checks = json_object_new_array();
	bool works;

	if (!checks)
		return error_memory(cli->err);
	check_agent(checks, cli);
	works = check_sandbox(checks, cli);
	check_bpf(checks, cli->client);
	check_landlock(checks);
	check_supervisor(checks, cli->client);
	check_user_namespaces(checks);
	check_cgroups(checks, cli->client);
	field_set(report, "enforcer",
		  works ? json_object_new_string(cli->client->host.enforcer) : NULL);
	field_set(report, "checks", checks);
	(cli->options[OPTION_JSON] ? cli_print_json : show_report)(report);
	return !works;
}

const struct command doctor_commands[] = {
	{ "doctor", "", "Show what this host has and lacks, and how to fix it", doctor,
	  TAKES(JSON) },
	{ NULL },
};
