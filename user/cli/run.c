// SPDX-License-Identifier: MIT
/* `run` and `exec`: a command in the foreground, as if no sandbox were there. */
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/system.h"
#include "base/wasm.h"
#include "cli/cli.h"
#include "cli/descriptors.h"
#include "cli/prompt.h"
#include "cli/report.h"

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)

/* The library may ask until the sandbox is released, which main() does. */
static struct prompts prompts = { { -1, -1 } };

struct foreground {
	struct cli *cli;
	struct sbx_process *process;
	struct terminal terminal;
	int signal_fd;
};

/* A signal that the caller ignores, as under nohup, is not forwarded. */
static int catch_signals(void)
{
	static const int passed[] = { SIGHUP,  SIGINT,	SIGQUIT, SIGTERM, SIGUSR1,
				      SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH };
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		if (!sigaction(passed[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&set, passed[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Stops as the caller's shell expects, and lets the command go on once this process does. */
static void stop_with_command(struct foreground *job, bool whole_pipeline)
{
	sigset_t stop, before;

	terminal_flush(&job->terminal);
	terminal_disengage(&job->terminal);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(whole_pipeline ? 0 : getpid(), SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	terminal_engage(&job->terminal);
	terminal_copy_size(&job->terminal);
	sbx_process_signal(job->process, SIGCONT, true, NULL);
}

static void pass_signal(struct foreground *job, int number)
{
	bool on_terminal = job->terminal.master >= 0;

	if (number == SIGWINCH) {
		terminal_copy_size(&job->terminal);
	} else if (number == SIGCONT) {
		terminal_engage(&job->terminal);
	} else if (number == SIGTSTP && !on_terminal) {
		/* Without a terminal the command's group is an orphan, which ignores SIGTSTP. */
		sbx_process_signal(job->process, SIGSTOP, true, NULL);
		stop_with_command(job, false);
	} else {
		/*
		 * Signals that end a job go to its process group, and others only to the command.
		 */
		sbx_process_signal(job->process, number,
				   number != SIGUSR1 && number != SIGUSR2 && number != SIGALRM,
				   NULL);
	}
}

/* Returns 1 once the command has ended. */
static int take_events(struct foreground *job)
{
	for (;;) {
		struct sbx_event event;
		int ret = sbx_process_next(job->process, 0, &event, job->cli->err);

		if (ret || event.kind == SBX_EVENT_NONE)
			return ret;
		if (event.kind != SBX_EVENT_STOPPED)
			return 1;
		/*
		 * The suspend key did not reach the caller's other processes. Stop them too, but
		 * only if it was typed.
		 */
		if (job->terminal.master >= 0)
			stop_with_command(job, job->terminal.suspend_typed);
		job->terminal.suspend_typed = false;
	}
}

static int attend(struct foreground *job)
{
	struct pollfd fds[5] = { [2] = { job->signal_fd, POLLIN },
				 [3] = { -1, POLLIN },
				 [4] = { prompts.fds[0], POLLIN } };
	int ret = sbx_process_fd(job->process, &fds[3].fd, job->cli->err);

	while (!ret) {
		struct signalfd_siginfo info;

		terminal_interests(&job->terminal, fds);
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 && errno != EINTR)
			return error_system(job->cli->err, errno, "cannot wait for the command");
		terminal_relay(&job->terminal, fds);
		while (fds[2].revents && read(job->signal_fd, &info, sizeof(info)) > 0)
			pass_signal(job, (int)info.ssi_signo);
		if (fds[3].revents)
			ret = take_events(job);
		if (!ret && fds[4].revents)
			prompts_serve(&prompts, &job->terminal, job->signal_fd);
	}
	return ret < 0 ? ret : 0;
}

/* A server that an `exec` left behind must be able to go on writing to its terminal. */
static void leave_terminal(struct foreground *job, bool sandbox_lives_on)
{
	struct terminal *terminal = &job->terminal;

	terminal_flush(terminal);
	if (sandbox_lives_on && terminal->master >= 0)
		sbx_pty_leave(job->cli->sandbox, terminal->master, NULL);
	terminal_done(terminal);
}

/* CLOSED has a bit for each of stdin, stdout and stderr that the caller had closed. */
static int choose_stdio(const struct cli *cli, unsigned int closed, int fd)
{
	if (fd != STDIN_FILENO && cli->options[OPTION_JSON])
		return SBX_STDIO_DEFAULT;
	return closed & 1U << fd ? SBX_STDIO_CLOSED : fd;
}

static int run_foreground(struct cli *cli, struct sbx_exec_opts *opts, unsigned int closed,
			  struct sbx_result **result)
{
	auto_cleanup(sbx_process_free_ptr) struct sbx_process *process = NULL;
	auto_close int signal_fd = catch_signals();
	struct foreground job = { .cli = cli, .signal_fd = signal_fd };
	int stdio[3], fds[SBX_FDS_MAX];
	int ret;

	if (signal_fd < 0)
		return error_system(cli->err, errno, "cannot catch signals");
	for (int fd = 0; fd < 3; fd++)
		stdio[fd] = choose_stdio(cli, closed, fd);
	opts->stdio = stdio;
	ret = terminal_open(&job.terminal, cli->sandbox, stdio, cli->err);
	if (!ret)
		terminal_engage(&job.terminal);
	ret = ret ?: descriptors_find(opts, fds, cli->err);
	ret = ret ?: sbx_spawn(cli->sandbox, opts, &process, cli->err);
	opts->stdio = opts->fds = NULL;
	job.process = process;
	ret = ret ?: attend(&job);
	leave_terminal(&job, !(opts->flags & SBX_EXEC_LAST));
	return ret ?: sbx_process_wait(process, result, cli->err);
}

static bool is_direct(const struct cli *cli)
{
	return !strcmp(cli->options[OPTION_PROVIDER] ?: "direct", "direct") &&
	       !cli->options[OPTION_FROM];
}

/* A mistake in the policy should show before a workspace is provisioned. */
static int lease(struct cli *cli)
{
	const struct sbx_sandbox_opts opts = {
		.size = sizeof(opts),
		.workspace = cli->options[OPTION_PROVIDER],
		.snapshot = cli->options[OPTION_FROM],
		.labels = cli->values[OPTION_LABEL],
	};
	int ret = is_direct(cli) ? cli_defer_policy(cli) : cli_open_policy(cli, false);

	return ret ?: sbx_acquire(cli->policy, &opts, &cli->sandbox, cli->err);
}

static int acquire(struct cli *cli, const struct sbx_exec_opts *opts)
{
	int ret = cli->options[OPTION_ASK] ? prompts_init(&prompts, cli->err) : 0;

	cli->ask = prompts_add;
	cli->ask_context = &prompts;
	ret = ret ?: lease(cli);
	/* Limits that need a cgroup for a program hold for a module without one. */
	if (ret && cli->err->code == SBX_ERR_UNENFORCEABLE && opts->argv && !opts->language &&
	    wasm_has_suffix(*opts->argv)) {
		sbx_policy_close(take_ptr(&cli->policy));
		cli->runs_module = true;
		ret = lease(cli);
	}
	return ret ?: cli_tell_ports(cli);
}

/* The command has run, so its result is reported even if its workspace cannot be released. */
static int conclude(struct cli *cli, struct sbx_result *result, FILE *report)
{
	struct sbx_error failure;
	int ret = is_direct(cli) ? 0 : sbx_finish(cli->sandbox, result, &failure);
	int status = cli_conclude(cli, result, report);

	if (ret)
		*cli->err = failure;
	return ret ?: status;
}

int cli_run(struct cli *cli, struct sbx_exec_opts *opts, const char *id)
{
	/* Before any other descriptor is opened, which would take a closed one's number. */
	unsigned int closed = fd_fill_stdio();
	auto_cleanup(report_done) struct report report = { .folder_fd = -1 };
	struct sbx_result *result = NULL;
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts->timeout_ms) ?: cli_load_tools(cli);

	opts->flags = id ? 0 : SBX_EXEC_LAST;
	opts->env = cli->env;
	opts->cwd = cli->options[OPTION_CWD];
	opts->tools = cli->tools;
	if (ret)
		return ret;
	ret = id ? cli_attach_to(cli, id) : acquire(cli, opts);
	ret = ret ?: report_open(&report, cli->options[OPTION_REPORT], cli->err);
	ret = ret ?: run_foreground(cli, opts, closed, &result);
	return ret ?: conclude(cli, result, report_renew(&report));
}

static int run(struct cli *cli)
{
	struct sbx_exec_opts opts = { sizeof(opts), .argv = (const char *const *)cli->operands };

	return cli_run(cli, &opts, NULL);
}

static int exec(struct cli *cli)
{
	struct sbx_exec_opts opts = { sizeof(opts),
				      .argv = (const char *const *)cli->operands + 1 };

	return cli_run(cli, &opts, cli->operands[0]);
}

#define COMMAND_OPTIONS \
	(TAKES(ENV) | TAKES(CWD) | TAKES(TIMEOUT) | TAKES(REPORT) | TAKES(JSON) | TAKES(TOOLS))

#define RUN_NOTES                                                                                         \
	"--json captures the output. Exits with the command's status, or 128+N for signal N, 124 after\n" \
	"the timeout, 125 if sbx failed, 126 if it may not be run and 127 if it was not found."

const struct command run_commands[] = {
	{ "run", "-- COMMAND [ARG...]", "Run a command in a sandbox of its own", run,
	  COMMAND_OPTIONS | TAKES_RULES | TAKES(WORKSPACE) | TAKES(PROVIDER) | TAKES(FROM) |
		  TAKES_POLICY_FLAGS | TAKES_START,
	  1, 1, true, EXIT_OWN_FAILURE,
	  "The default policy is `workspace`. With `--workspace overlay` this is a dry run, which keeps its\n"
	  "changes for `diff`, `apply` and `discard`. --from names a snapshot to start from.\n" RUN_NOTES },
	{ "exec", "ID -- COMMAND [ARG...]", "Run a command in a created sandbox", exec,
	  COMMAND_OPTIONS, 2, 2, true, EXIT_OWN_FAILURE, RUN_NOTES },
	{ NULL },
};
