// SPDX-License-Identifier: MIT
#include "probe.h"

#include <grp.h>
#include <sys/socket.h>

#include "differences.h"

#define POLICY_FILE ROOT "/policy.json"

static void write_policy(const char *text)
{
	auto_free char *json = format_text("%s", text);

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	fixture_write(POLICY_FILE, json);
}

/* The saved IDs stay root's, so this can be undone. */
static void act_as(uid_t uid)
{
	gid_t gid = uid ? USER_GID : 0;

	must(setresuid(0, 0, 0));
	must(setgroups(0, NULL));
	must(setresgid(gid, gid, 0));
	must(setresuid(uid, uid, 0));
}

static int open_policy(struct probe *probe, struct sbx_error *err)
{
	const struct sbx_connect_opts agent = { .size = sizeof(agent),
						.socket = probe->agent_socket ?: AGENT_SOCKET };
	const struct sbx_policy_opts policy = { .size = sizeof(policy),
						.flags = probe->policy_flags,
						.policy = POLICY_FILE };

	probe->socket = -1;
	write_policy(probe->policy_text);
	act_as(probe->uid);
	return sbx_connect(&agent, &probe->client, err)
		       ?: sbx_policy_open(probe->client, &policy, &probe->policy, err);
}

bool probe_is_refused(const struct probe *probe)
{
	const char *words = difference_refusal();
	struct probe tried = *probe;
	struct sbx_error err;

	if (!words)
		return false;
	tap_result(open_policy(&tried, &err) && err.code == SBX_ERR_UNENFORCEABLE &&
			   strstr(err.message, words),
		   "the policy is refused");
	probe_free(&tried);
	act_as(0);
	return true;
}

void probe_prepare(struct probe *probe)
{
	struct sbx_error err;

	if (open_policy(probe, &err) || sbx_acquire(probe->policy, NULL, &probe->sandbox, &err))
		tap_bail("cannot make a sandbox: %s", err.message);
	sbx_mark_dirty(probe->sandbox);
	feed_open(&probe->feed, probe->client, sbx_sandbox_id(probe->sandbox));
	act_as(0);
}

void probe_start(struct probe *probe)
{
	int stdio[3] = { SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT };
	const struct sbx_exec_opts opts = {
		.size = sizeof(opts),
		.flags = SBX_EXEC_LAST,
		.argv = (const char *const[]){ PROBE_PROGRAM, PROBE_OPTION, NULL },
		.env = (const char *const[]){ "SBX_TEST_HOST=guest", NULL },
		.stdio = stdio,
	};
	struct sbx_error err;
	int pair[2];

	probe_prepare(probe);
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
	if (probe->stdio)
		memcpy(stdio, probe->stdio, 2 * sizeof(int));
	stdio[2] = pair[1];
	if (sbx_spawn(probe->sandbox, &opts, &probe->process, &err))
		tap_bail("cannot start the probe: %s", err.message);
	close(pair[1]);
	probe->socket = pair[0];
}

long probe_call(struct probe *probe, const struct call *call)
{
	call_send(probe->socket, call);
	return call_receive(probe->socket);
}

struct sbx_result *probe_result(struct probe *probe)
{
	struct sbx_result *result;
	struct sbx_error err;

	must(shutdown(probe->socket, SHUT_WR));
	if (sbx_process_wait(probe->process, &result, &err))
		tap_bail("cannot wait for the probe: %s", err.message);
	if (result->exit_code || result->audit_gap)
		tap_bail("the probe ended badly: %s", sbx_result_json(result, true));
	return result;
}

uint64_t probe_end(struct probe *probe)
{
	struct sbx_result *result = probe_result(probe);
	uint64_t total = result->denials_lost;

	for (const struct sbx_denial *const *denial = result->denials; *denial; denial++)
		total += (*denial)->count;
	sbx_result_free(result);
	return total;
}

void probe_free(struct probe *probe)
{
	close_fd(&probe->socket);
	feed_close(&probe->feed);
	sbx_process_free(take_ptr(&probe->process));
	sbx_release(take_ptr(&probe->sandbox));
	sbx_policy_close(take_ptr(&probe->policy));
	sbx_disconnect(take_ptr(&probe->client));
}
