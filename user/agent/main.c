// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/agent.h"
#include "agent/notify.h"
#include "base/install.h"
#include "base/system.h"
#include "base/text.h"
#include "base/user_agent.h"

/* Where libsbx puts the connection to an agent that it starts. */
#define CLIENT_FD 3

struct arguments {
	const char *socket;
	const char *config;
	const char *enforcer;
	const char *cgroup;
	bool user;
	bool on_demand; /* as `user`, but in the background, and with a first client */
	bool private;
	bool teardown;
};

static const char usage[] =
	"Usage: sbxd [--socket PATH] [--config FILE] [--enforcer auto|bpf|landlock]\n"
	"            [--cgroup PATH] [--user] [--teardown]\n"
	"\n"
	"Serves sandboxes to root and to the group sbx. Stays in the foreground. When it\n"
	"ends, running sandboxes go on, and the next agent on its socket takes them over.\n"
	"\n"
	"  --socket PATH    where to listen (default " SBX_DEFAULT_SOCKET ")\n"
	"  --config FILE    settings (default $SBX_CONFIG, or " DEFAULT_CONFIG " if it exists)\n"
	"  --enforcer NAME  auto (the default), bpf or landlock; auto takes bpf where it works\n"
	"  --cgroup PATH    the cgroup v2 folder to make sandboxes below (default: the root)\n"
	"  --user           serve only this user, under $XDG_RUNTIME_DIR, and end when idle\n"
	"  --teardown       end the sandboxes that the last agent left, and exit\n"
	"  --version        print the version\n";

static void parse_arguments(int argc, char **argv, struct arguments *arguments)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "config", required_argument, NULL, 'c' },
		{ "enforcer", required_argument, NULL, 'e' },
		{ "cgroup", required_argument, NULL, 'g' },
		{ "teardown", no_argument, NULL, 't' },
		{ "user", no_argument, NULL, 'u' },
		{ "on-demand", no_argument, NULL, 'o' },
		{ "private", no_argument, NULL, 'p' },
		{ "version", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1 && option != '?') {
		if (option == 'h' || option == 'v') {
			fputs(option == 'h' ? usage : "sbxd " SBX_VERSION "\n", stdout);
			exit(0);
		}
		arguments->socket = option == 's' ? optarg : arguments->socket;
		arguments->config = option == 'c' ? optarg : arguments->config;
		arguments->enforcer = option == 'e' ? optarg : arguments->enforcer;
		arguments->cgroup = option == 'g' ? optarg : arguments->cgroup;
		arguments->teardown |= option == 't';
		arguments->user |= option == 'u' || option == 'o';
		arguments->on_demand |= option == 'o';
		arguments->private |= option == 'p';
	}
	if (option == '?' || optind < argc || (arguments->user && arguments->socket)) {
		fputs(usage, stderr);
		exit(2);
	}
}

static void say(const char *lead, const char *text)
{
	if (!*text)
		return;
	fprintf(stderr, "sbxd: %s", lead);
	text_print(stderr, text);
	fputc('\n', stderr);
}

static void announce(const struct agent *agent)
{
	say("not using bpf: ", agent->passed_over.message);
	say("hint: ", agent->passed_over.hint);
	say("no supervisor: ", agent->no_supervisor.message);
	fprintf(stderr, "sbxd: serving %s with the %s enforcer\n", agent->config.socket,
		agent->env.host.enforcer);
}

static int serve(struct agent *agent, int client_fd, struct sbx_error *err)
{
	int ret = agent_start(agent, client_fd, err);

	if (ret)
		return ret;
	announce(agent);
	if (!agent->private)
		notify("READY=1");
	event_base_dispatch(agent->loop);
	if (agent->pool.workers)
		fprintf(stderr,
			"sbxd: sandboxes left to the next agent, or to `sbxd --teardown`: %zu\n",
			agent->pool.workers);
	return 0;
}

/*
 * The AppArmor profile covers a copy of this program, so that it stays off root's agent and off
 * hosts that need none. If the exec fails, so does the first start, which then says why.
 */
static void enter_profile(char **argv)
{
	auto_free char *copy = NULL;

	if (!geteuid() || !host_restricts_user_namespaces())
		return;
	copy = install_find_beside_worker(INSTALL_PROFILED_AGENT);
	if (!copy || !strcmp(argv[0], copy))
		return;
	argv[0] = copy;
	execv(copy, argv);
}

/* The client has no child to reap then, and no terminal can become the agent's. */
static int leave_starter(struct sbx_error *err)
{
	pid_t pid = fork();

	if (pid > 0)
		_exit(0);
	return pid < 0 ? error_system(err, errno, "cannot start an agent") : 0;
}

static int configure(struct agent *agent, const struct arguments *arguments, char **own_socket,
		     struct sbx_error *err)
{
	struct config *config = &agent->config;
	int ret = config_read(config, arguments->config, err);

	if (!ret && arguments->user)
		ret = user_agent_locate(true, own_socket, err);
	if (ret)
		return ret;
	/* In the system's file, these are for root's agent. */
	if ((arguments->user || arguments->private) && !arguments->config && geteuid()) {
		config->state_dir = config->cgroup = NULL;
		config->enforcer = "auto";
	}
	agent->per_user = arguments->user;
	config->socket = *own_socket ?: arguments->socket ?: config->socket;
	config->enforcer = arguments->enforcer ?: config->enforcer;
	config->cgroup = arguments->cgroup ?: config->cgroup;
	return 0;
}

int main(int argc, char **argv)
{
	static struct agent agent;
	const char *named = getenv("SBX_CONFIG");
	struct arguments arguments = { .config = named && *named ? named : NULL };
	auto_free char *own_socket = NULL;
	struct sbx_error err;
	int client_fd, ret;

	enter_profile(argv);
	fd_fill_stdio();
	signals_reset();
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	parse_arguments(argc, argv, &arguments);
	client_fd = arguments.private || arguments.on_demand ? CLIENT_FD : -1;
	ret = arguments.on_demand ? leave_starter(&err) : 0;
	ret = ret ?: configure(&agent, &arguments, &own_socket, &err);
	if (!ret) {
		ret = arguments.teardown ? agent_tear_down(&agent, &err)
					 : serve(&agent, client_fd, &err);
		agent_done(&agent);
	}
	if (!ret)
		return 0;
	if (client_fd >= 0)
		wire_refuse(client_fd, &err);
	say("", err.message);
	say("hint: ", err.hint);
	return 1;
}
