// SPDX-License-Identifier: MIT
#include "rig.h"

#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

struct rig rig;
struct sbx_error err;

static FILE *messages;

uint64_t random_below(uint64_t limit)
{
	return limit ? (uint64_t)random() % limit : 0;
}

const char *text(const char *format, ...)
{
	static char texts[64][2048];
	static size_t next;
	char *out = texts[next++ % ARRAY_SIZE(texts)];
	va_list args;

	va_start(args, format);
	vsnprintf(out, sizeof(*texts), format, args);
	va_end(args);
	return out;
}

const char *in_scratch(const char *name)
{
	return text("%s/%s", rig.scratch, name);
}

void put_file(const char *path, const char *content)
{
	auto_close int fd = must(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));

	must(file_write_fd(fd, content, strlen(content)));
}

void pause_us(uint64_t us)
{
	nanosleep(&(struct timespec){ (time_t)(us / 1000000), (long)(us % 1000000 * 1000) }, NULL);
}

bool retry(uint64_t since_us)
{
	pause_us(rig.in_guest ? 50000 : 2000);
	return clock_now_us() - since_us < PATIENCE_MS * 1000ULL;
}

void need_at(int ret, const char *call, const char *file, int line)
{
	if (ret)
		tap_bail("%s:%d: %s: %s", file, line, call, err.message);
}

bool failed_with(int ret, enum sbx_code code, const char *words)
{
	tap_note("%s: %s", ret ? sbx_code_name(err.code) : "no error", ret ? err.message : "");
	return ret < 0 && err.code == code && strstr(err.message, words);
}

pid_t fork_helper(void)
{
	pid_t pid;

	fflush(stdout);
	pid = must(fork());
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

pid_t start_program(int fd, const char *const *argv)
{
	pid_t pid = fork_helper();

	if (pid)
		return pid;
	if (fd >= 0)
		dup2(fd, STDERR_FILENO);
	execv(text("%s/bin/%s", rig.scratch, argv[0]), (char **)argv);
	perror(argv[0]);
	_exit(127);
}

int await_exit(pid_t pid)
{
	int status = -1;

	must(waitpid(pid, &status, 0));
	return status;
}

void agent_spawn(const char *program)
{
	int ends[2];

	must(pipe2(ends, O_CLOEXEC));
	rig.agent = start_program(ends[1], WORDS(program));
	close(ends[1]);
	messages = fdopen(ends[0], "r");
}

bool agent_await(const char **said)
{
	char line[1024];

	*said = "";
	while (fgets(line, sizeof(line), messages)) {
		if (strstr(line, "sbxd: serving "))
			return true;
		*said = text("%s%s", *said, line);
	}
	agent_end(SIGKILL);
	return false;
}

void agent_start(const char *program)
{
	uint64_t began_us = clock_now_us();
	const char *said;

	agent_spawn(program);
	if (!agent_await(&said))
		tap_bail("the agent did not start: %s", said);
	rig.start_us = clock_now_us() - began_us;
	rig.client = rig.client ?: agent_connect();
}

int agent_end(int signal)
{
	int status;

	must(kill(rig.agent, signal));
	status = await_exit(rig.agent);
	fclose(messages);
	rig.agent = 0;
	return status;
}

int agent_tear_down(void)
{
	return await_exit(start_program(-1, WORDS("sbxd", "--teardown")));
}

struct sbx_client *agent_connect(void)
{
	const struct sbx_connect_opts opts = { sizeof(opts), .socket = in_scratch("sbxd.sock") };
	struct sbx_client *client = NULL;

	need(sbx_connect(&opts, &client, &err));
	return client;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

/* Returns in a child. The parent stays to clean up, however that ends. */
static void supervise(void)
{
	sigset_t signals;
	pid_t child;
	int status;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	child = fork_helper();
	if (!child) {
		signals_reset();
		return;
	}
	while (sigwaitinfo(&signals, NULL) < 0)
		;
	kill(child, SIGKILL);
	status = await_exit(child);
	/* The agent ends with the child, but not at once. */
	eventually(!agent_tear_down());
	if (rig.in_guest)
		umount2(in_scratch("state"), MNT_DETACH);
	nftw(rig.scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	exit(status != 0);
}

static int bind_loopback(int type, int *port)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = must(socket(AF_INET, type | SOCK_CLOEXEC, 0));

	must(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }));
	*port = ntohs(address.sin_port);
	return fd;
}

static void start_greeter(int *port)
{
	auto_close int listener = bind_loopback(SOCK_STREAM, port);

	must(listen(listener, SOMAXCONN));
	if (fork_helper())
		return;
	for (;;) {
		auto_close int fd = accept(listener, NULL, NULL);

		send(fd, "!", 1, MSG_NOSIGNAL);
	}
}

/* The resolver answers nothing. The log is large enough never to rotate. */
static void write_config(void)
{
	const struct group *group = geteuid() ? getgrgid(getegid()) : getgrnam("users");
	int resolver;

	bind_loopback(SOCK_DGRAM, &resolver);
	put_file(in_scratch("sbxd.json"),
		 text("{\"socket\": \"%s\", \"state_dir\": \"%s\", \"group\": \"%s\","
		      "\"enforcer\": \"%s\", \"proxy\": {\"resolver\": \"127.0.0.1:%d\"},"
		      "\"audit\": {\"max_size\": \"64M\"}}",
		      in_scratch("sbxd.sock"), in_scratch("state"),
		      group ? group->gr_name : "users", rig.bpf ? "bpf" : "landlock", resolver));
	setenv("SBX_CONFIG", in_scratch("sbxd.json"), 1);
	unsetenv("SBX_SOCKET");
}

/* A copy, since ordinary users and sandboxes may be unable to reach the build folder. */
static void copy_programs(void)
{
	static const char script[] =
		"cd \"${SBX_BUILD:-build}\" && mkdir \"$0/bin\" && cp -r libexec share \"$0\" &&"
		"cp bin/sbxd bin/sbxctl tests/stress/stress tests/stress/upgrade/sbxd-upgrade \"$0/bin\"";
	pid_t pid = fork_helper();

	if (!pid)
		_exit(execl("/bin/sh", "sh", "-c", script, rig.scratch, NULL));
	if (await_exit(pid))
		tap_bail("cannot copy the programs");
}

void rig_init(unsigned int seed)
{
	/* Not below /tmp, which sandboxes do not share. */
	const char *parent = geteuid() ? text("%s/.cache", getenv("HOME") ?: "") : "/var/cache";

	srandom(seed);
	signals_reset();
	umask(022);
	rig.bpf = !strcmp(getenv("SBX_TEST_ENFORCER") ?: "", "bpf");
	rig.in_guest = strcmp(getenv("SBX_TEST_HOST") ?: "native", "native") != 0;
	file_make_dirs(parent, 0755);
	snprintf(rig.scratch, sizeof(rig.scratch), "%s/sbx-stress-XXXXXX", parent);
	must(mkdtemp(rig.scratch) ? chmod(rig.scratch, 0755) : -1);
	must(mkdir(in_scratch("home"), 0700));
	setenv("HOME", in_scratch("home"), 1);
	start_greeter(&rig.open_port);
	start_greeter(&rig.closed_port);
	copy_programs();
	write_config();
	supervise();
	must(mkdir(in_scratch("state"), 0700));
	if (rig.in_guest)
		must(mount("state", in_scratch("state"), "tmpfs", 0, "mode=0700"));
	must(mkdir(in_scratch("work"), 0755));
	must(chdir(in_scratch("work")));
	put_file("plain", "plain\n");
	put_file("secret", "secret\n");
}
