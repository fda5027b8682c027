// SPDX-License-Identifier: MIT
/* What this host has and lacks. A feature is ok only once it was tried. */
#include "image/pull.h"
#include "lib/listing.h"
#include "lib/machine.h"
#include "lib/options.h"
#include "lib/trials.h"
#include "protocol/machine.h"

#define UNTRIED "not tried, since no sandbox starts"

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

/* RET is a trial's, and ERR its error. */
static void add_trial(struct json_object *checks, const char *name, int ret,
		      const struct sbx_error *err, const char *success)
{
	if (ret)
		add_failure(checks, name, err);
	else
		add_check(checks, name, true, success, NULL);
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

static void check_agent(struct json_object *checks, const char *socket)
{
	const struct sbx_connect_opts opts = { sizeof(opts), SBX_CONNECT_SHARED, socket };
	struct sbx_client *shared = NULL;
	struct sbx_error err;

	if (sbx_connect(&opts, &shared, &err)) {
		error_prefix(&err, "runs are not warm");
		if (!socket && !secure_getenv("SBX_SOCKET"))
			error_hint(&err,
				   "`sbxctl pool warm` or `create` starts an agent of your own");
		add_failure(checks, "agent", &err);
	} else {
		add_check(checks, "agent", true, "sbxd is running", NULL);
	}
	sbx_disconnect(shared);
}

static void check_bpf(struct json_object *checks, const struct sbx_client *client)
{
	struct sbx_error err;

	if (client && host_judges_in_kernel(&client->host))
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
	add_trial(checks, "landlock", abi < 0 ? abi : trial_landlock(&err), &err, detail);
}

/* Only the landlock enforcer leaves its rules to a supervisor. */
static void check_supervisor(struct json_object *checks, struct sbx_client *client, bool works)
{
	struct sbx_error err;

	if (add_agent_reason(checks, "supervisor", client, "no_supervisor") || !works ||
	    host_judges_in_kernel(&client->host))
		return;
	add_trial(checks, "supervisor", trial_supervisor(client, &err), &err,
		  "it held a glob on an absent name, and reported the denial");
}

static void check_network(struct json_object *checks, struct sbx_client *client)
{
	struct sbx_error err;

	add_trial(checks, "network", trial_network(client, &err), &err,
		  "a sandbox reached an allowed port, with and without proxy settings");
}

DEFINE_CLEANUP(struct sbx_client *, sbx_disconnect)

/* Where this process is refused one, an agent may have a profile that allows it, or else say why.
 */
static void check_user_namespaces(struct json_object *checks)
{
	auto_cleanup(sbx_disconnect_ptr) struct sbx_client *own = NULL;
	struct sbx_error err;
	int ret = trial_user_namespace(&err);

	if (ret && geteuid())
		ret = client_connect_private(&own, &err) ?: trial_sandbox(own, &err);
	add_trial(checks, "user-namespaces", ret, &err,
		  geteuid() ? "allowed, so sbx can work without root"
			    : "allowed to root; run doctor as an ordinary user too");
}

static void check_images(struct json_object *checks)
{
	struct sbx_error err;

	if (image_check_programs(&err))
		add_failure(checks, "images", &err);
	else
		add_check(checks, "images", true, "skopeo and sbx-unpack are installed", NULL);
}

static const char *yes_or_no(bool value)
{
	return value ? "yes" : "no";
}

static void check_cgroups(struct json_object *checks, const struct sbx_client *client, bool works)
{
	char path[PATH_MAX];
	struct sbx_error err;

	if (host_find_cgroup2(path, &err))
		add_failure(checks, "cgroup-v2", &err);
	else if (!add_agent_reason(checks, "cgroup-v2", client, "no_cgroups"))
		add_check(checks, "cgroup-v2", works, works ? path : UNTRIED, NULL);
}

static void check_limits(struct json_object *checks, struct sbx_client *client, bool works)
{
	unsigned int limits = client ? client->host.limits : 0;
	struct sbx_error err;
	char detail[96];

	if (add_agent_reason(checks, "limits", client, "no_limits"))
		return;
	snprintf(detail, sizeof(detail), "memory: %s, pids: %s, cpus: %s",
		 yes_or_no(limits & HOST_LIMIT_MEMORY), yes_or_no(limits & HOST_LIMIT_PIDS),
		 yes_or_no(limits & HOST_LIMIT_CPU));
	if (!works)
		add_check(checks, "limits", false, UNTRIED, NULL);
	else if (limits == (HOST_LIMIT_MEMORY | HOST_LIMIT_PIDS | HOST_LIMIT_CPU))
		add_trial(checks, "limits", trial_limits(client, &err), &err, detail);
	else
		add_check(checks, "limits", false, detail,
			  "they need writable cgroup v2 controllers: boot with "
			  "systemd.unified_cgroup_hierarchy=1, and without root run under "
			  "`systemd-run --user --scope`");
}

static void check_wasm(struct json_object *checks, struct sbx_client *client, bool works)
{
	struct sbx_error err;

	if (works)
		add_trial(checks, "wasm", trial_module(client, &err), &err,
			  "a WebAssembly module ran");
	else
		add_check(checks, "wasm", false, UNTRIED, NULL);
}

/* An emulated boot takes too long to try here. */
static void check_vm(struct json_object *checks, struct sbx_client *client, bool works)
{
	struct sbx_error err;
	int ret = machine_check_kvm(&err);

	add_trial(checks, "kvm", ret, &err, "/dev/kvm can be used");
	if (template_check_parts(&err))
		add_failure(checks, "vm", &err);
	else if (!works)
		add_check(checks, "vm", false, UNTRIED, NULL);
	else if (ret)
		add_check(checks, "vm", false,
			  "not tried: QEMU and the kernel are there, but KVM is not",
			  "get KVM, or pass --emulate");
	else
		add_trial(checks, "vm", trial_vm(client, &err), &err,
			  "a virtual machine ran a command");
}

/* Returns whether a sandbox can start. */
static bool check_host(struct json_object *checks, const struct sbx_connect_opts *opts,
		       struct sbx_client **client)
{
	struct sbx_error failure;
	bool works;

	check_agent(checks, opts->socket);
	works = !sbx_connect(opts, client, &failure) && !trial_sandbox(*client, &failure);
	add_trial(checks, "sandbox", !works, &failure, "one was started, and ran a command");
	if (works)
		check_network(checks, *client);
	else
		add_check(checks, "network", false, UNTRIED, NULL);
	check_bpf(checks, *client);
	check_landlock(checks);
	check_supervisor(checks, *client, works);
	check_user_namespaces(checks);
	check_cgroups(checks, *client, works);
	check_limits(checks, *client, works);
	check_wasm(checks, *client, works);
	check_images(checks);
	check_vm(checks, *client, works);
	return works;
}

int sbx_doctor(const struct sbx_connect_opts *given, char **json, struct sbx_error *err)
{
	auto_cleanup(sbx_disconnect_ptr) struct sbx_client *client = NULL;
	auto_json struct json_object *report = json_object_new_object();
	auto_json struct json_object *checks = json_object_new_array();
	struct sbx_connect_opts opts = { 0 };
	int ret = options_take(&opts, given, SBX_CONNECT_SHARED, err);
	struct sbx_error failure;
	bool works = false;

	if (ret || !checks)
		return ret ?: error_memory(err);
	opts.size = sizeof(opts);
	if (host_check_outside(&failure))
		add_failure(checks, "sandbox", &failure);
	else
		works = check_host(checks, &opts, &client);
	field_set(report, "enforcer", works ? json_object_new_string(client->host.enforcer) : NULL);
	field_set(report, "checks", take_ptr(&checks));
	return listing_give(report, json, err);
}
