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

/* Where libsbx puts the connection to a private agent. */
#define PRIVATE_FD 3

struct arguments {
	const char *socket;
	const char *config;
	const char *enforcer;
	const char *cgroup;
	bool private;
	bool teardown;
};

static const char usage[] =
	"Usage: sbxd [--socket PATH] [--config FILE] [--enforcer auto|bpf|landlock]\n"
	"            [--cgroup PATH] [--teardown]\n"
	"\n"
	"Serves sandboxes to root and to the group sbx. Stays in the foreground. When it\n"
	"ends, running sandboxes go on, and the next agent on its socket takes them over.\n"
	"\n"
	"  --socket PATH    where to listen (default " SBX_DEFAULT_SOCKET ")\n"
	"  --config FILE    settings (default $SBX_CONFIG, or " DEFAULT_CONFIG " if it exists)\n"
	"  --enforcer NAME  auto (the default), bpf or landlock; auto takes bpf where it works\n"
	"  --cgroup PATH    the cgroup v2 folder to make sandboxes below (default: the root)\n"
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
		arguments->private |= option == 'p';
	}
	if (option == '?' || optind < argc) {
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

static int serve(struct agent *agent, bool private, struct sbx_error *err)
{
	int ret = agent_start(agent, private ? PRIVATE_FD : -1, err);

	if (ret)
		return ret;
	announce(agent);
	if (!private)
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

int main(int argc, char **argv)
{
	static struct agent agent;
	const char *named = getenv("SBX_CONFIG");
	struct arguments arguments = { .config = named && *named ? named : NULL };
	struct sbx_error err;
	int ret;

	enter_profile(argv);
	fd_fill_stdio();
	signals_reset();
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	parse_arguments(argc, argv, &arguments);
	ret = config_read(&agent.config, arguments.config, &err);
	if (!ret) {
		agent.config.socket = arguments.socket ?: agent.config.socket;
		agent.config.enforcer = arguments.enforcer ?: agent.config.enforcer;
		agent.config.cgroup = arguments.cgroup ?: agent.config.cgroup;
		ret = arguments.teardown ? agent_tear_down(&agent, &err)
					 : serve(&agent, arguments.private, &err);
		agent_done(&agent);
	}
	if (!ret)
		return 0;
	if (arguments.private)
		wire_refuse(PRIVATE_FD, &err);
	say("", err.message);
	say("hint: ", err.hint);
	return 1;
}
