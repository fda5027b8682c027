// SPDX-License-Identifier: MIT
#include "lib/trials.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <sbx_net.h>

#include "base/install.h"
#include "base/path.h"
#include "base/wasm.h"
#include "lib/resolution.h"
#include "lib/sandbox.h"

#define TIMEOUT_MS 20000
#define GREETING "this is sbx's doctor\n"
#define MODULE_FILE "/tmp/doctor.wasm"
#define DENIED_FILE "/tmp/doctor.denied"

struct trial {
	char *probe;
	struct sbx_policy *policy;
	struct sbx_sandbox *sandbox;
	struct sbx_result *result; /* of the last run */
	int server_fd;		   /* greets whoever connects during a run; or -1 */
};

static void trial_done(struct trial *trial)
{
	sbx_result_free(trial->result);
	sbx_release(trial->sandbox);
	sbx_policy_close(trial->policy);
	close_fd(&trial->server_fd);
	free(trial->probe);
}
#define auto_trial auto_cleanup(trial_done)

/* RULES are a policy's keys, each after a comma. As the workspace, the probe's folder is readable.
 */
static int start(struct trial *trial, struct sbx_client *client, const char *rules,
		 struct sbx_error *err)
{
	char text[256];
	struct sbx_policy_opts opts = { sizeof(opts), .policy = text };
	auto_free char *folder = NULL;
	int ret;

	trial->probe = install_find(INSTALL_PROBE);
	if (!trial->probe)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks " INSTALL_PROBE);
	opts.workspace = folder = path_parent(trial->probe);
	if (!folder)
		return error_memory(err);
	snprintf(text, sizeof(text), "{\"extends\": \"read-only\"%s}", rules);
	ret = sbx_policy_open(client, &opts, &trial->policy, err)
		      ?: sbx_acquire(trial->policy, NULL, &trial->sandbox, err);
	/* No later job has this policy, so a warm worker would be wasted. */
	if (!ret)
		sbx_mark_dirty(trial->sandbox);
	return ret;
}

static void greet(int server_fd)
{
	auto_close int fd = accept4(server_fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0)
		send(fd, GREETING, strlen(GREETING), MSG_NOSIGNAL);
}

static int serve_until_end(int server_fd, struct sbx_process *process, struct sbx_error *err)
{
	struct pollfd watched[] = { { server_fd, POLLIN }, { -1, POLLIN } };
	struct sbx_event event = { 0 };
	int ret = sbx_process_fd(process, &watched[1].fd, err);

	while (!ret && event.kind != SBX_EVENT_EXIT && event.kind != SBX_EVENT_TIMED_OUT) {
		if (event.kind == SBX_EVENT_NONE && poll(watched, 2, -1) > 0 && watched[0].revents)
			greet(server_fd);
		ret = sbx_process_next(process, 0, &event, err);
	}
	return ret;
}

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)

static int report_outcome(const struct sbx_result *result, struct sbx_error *err)
{
	const struct sbx_output *output = result->err->size ? result->err : result->out;
	const char *said = result->error ?: output->data;

	if (result->denials[0])
		return error_set(err, SBX_ERR_POLICY_DENIED, "the test was denied %s (%s)",
				 result->denials[0]->target, result->denials[0]->rule);
	if (result->timed_out)
		return error_set(err, SBX_ERR_TIMEOUT, "the test timed out");
	return error_set(err, SBX_ERR_IO, "the test ended with status %d: %.*s", result->exit_code,
			 (int)strcspn(said, "\r\n"), said);
}

/* Fails unless the command exits with STATUS, and has printed OUTPUT. */
static int run(struct trial *trial, const char *const *argv, int status, const char *output,
	       struct sbx_error *err)
{
	const struct sbx_exec_opts opts = { sizeof(opts), .argv = argv, .timeout_ms = TIMEOUT_MS };
	auto_cleanup(sbx_process_free_ptr) struct sbx_process *process = NULL;
	int ret = sbx_spawn(trial->sandbox, &opts, &process, err);

	sbx_result_free(take_ptr(&trial->result));
	if (!ret && trial->server_fd >= 0)
		ret = serve_until_end(trial->server_fd, process, err);
	ret = ret ?: sbx_process_wait(process, &trial->result, err);
	if (ret || (trial->result->exit_code == status && strstr(trial->result->out->data, output)))
		return ret;
	return report_outcome(trial->result, err);
}

static int run_under(struct sbx_client *client, const char *rules, struct sbx_error *err)
{
	auto_trial struct trial trial = { .server_fd = -1 };

	return start(&trial, client, rules, err)
		       ?: run(&trial, (const char *[]){ trial.probe, NULL }, 0, "", err);
}

int trial_sandbox(struct sbx_client *client, struct sbx_error *err)
{
	return run_under(client, "", err);
}

int trial_limits(struct sbx_client *client, struct sbx_error *err)
{
	return run_under(client, ", \"limits\": {\"memory\": \"64M\", \"pids\": 64, \"cpus\": 1}",
			 err);
}

int trial_vm(struct sbx_client *client, struct sbx_error *err)
{
	return run_under(client, ", \"isolation\": \"vm\"", err);
}

int trial_supervisor(struct sbx_client *client, struct sbx_error *err)
{
	auto_trial struct trial trial = { .server_fd = -1 };
	int ret = start(&trial, client, ", \"fs\": {\"deny_write\": [\"/tmp/*.denied\"]}", err);
	const char *argv[] = { trial.probe, "create", DENIED_FILE, NULL };

	ret = ret ?: run(&trial, argv, 1, "", err);
	if (ret)
		return ret;
	for (const struct sbx_denial *const *denial = trial.result->denials; *denial; denial++)
		if (!strcmp((*denial)->target, DENIED_FILE))
			return 0;
	return error_set(err, SBX_ERR_UNENFORCEABLE, "a denial was not reported");
}

int trial_module(struct sbx_client *client, struct sbx_error *err)
{
	/* (module (func (export "_start"))) */
	static const char module[] = WASM_MAGIC "\1\0\0\0\1\4\1\x60\0\0\3\2\1\0"
						"\7\x0a\1\6_start\0\0\x0a\4\1\2\0\x0b";
	auto_trial struct trial trial = { .server_fd = -1 };
	int ret = start(&trial, client, "", err);

	ret = ret ?: sbx_file_write(trial.sandbox, MODULE_FILE, module, sizeof(module) - 1, 0, err);
	ret = ret ?: run(&trial, (const char *[]){ MODULE_FILE, NULL }, 0, "", err);
	if (ret)
		error_hint(err, WASM_REMEDY);
	return ret;
}

/* Returns the port, or -errno. */
static int open_server(struct trial *trial)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	trial->server_fd = fd;
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, 4) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &size) < 0)
		return -errno;
	return ntohs(address.sin_port);
}

static int call_server(struct trial *trial, uint32_t host, int port, const char *request,
		       struct sbx_error *err)
{
	char address[INET_ADDRSTRLEN], number[16];

	inet_ntop(AF_INET, &(struct in_addr){ htonl(host) }, address, sizeof(address));
	snprintf(number, sizeof(number), "%d", port);
	return run(trial,
		   (const char *[]){ trial->probe, "connect", address, number, request, NULL }, 0,
		   GREETING, err);
}

int trial_network(struct sbx_client *client, struct sbx_error *err)
{
	auto_trial struct trial trial = { .server_fd = -1 };
	int port = open_server(&trial), ret;
	char rules[64], request[96];

	if (port < 0)
		return error_system(err, port, "cannot listen on this host's loopback");
	snprintf(rules, sizeof(rules), ", \"net\": {\"allow\": [\"localhost:%d\"]}", port);
	snprintf(request, sizeof(request),
		 "CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n", port, port);
	ret = start(&trial, client, rules, err);
	ret = ret ?: call_server(&trial, INADDR_LOOPBACK, port, "", err);
	return ret ?: call_server(&trial, SBX_PROXY_ADDRESS, SBX_PROXY_PORT, request, err);
}

/* ATTEMPT returns an errno or 0, and so does this. */
static int try_in_child(int (*attempt)(void))
{
	pid_t pid = fork();
	int status;

	if (!pid)
		_exit(attempt());
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static int deny_listing(void)
{
	const struct landlock_ruleset_attr rules = { LANDLOCK_ACCESS_FS_READ_DIR };
	long fd = syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	if (fd < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_landlock_restrict_self, fd, 0))
		return errno;
	return open("/", O_RDONLY | O_CLOEXEC) < 0 && errno == EACCES ? 0 : EOPNOTSUPP;
}

int trial_landlock(struct sbx_error *err)
{
	int errnum = try_in_child(deny_listing), ret;

	if (!errnum)
		return 0;
	ret = error_system(err, errnum, "a process cannot confine itself");
	error_hint(err, "a seccomp filter must allow the three landlock_* calls");
	return ret;
}

static int enter_namespaces(void)
{
	return unshare(CLONE_NEWUSER) || unshare(CLONE_NEWNS) ? errno : 0;
}

int trial_user_namespace(struct sbx_error *err)
{
	int errnum = try_in_child(enter_namespaces);

	return errnum ? error_system(err, errnum, "cannot make one") : 0;
}
