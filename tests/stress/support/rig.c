// SPDX-License-Identifier: MIT
#include "rig.h"

#include <netinet/in.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>

#include "tests/support/files.h"

struct rig rig;
struct sbx_error err;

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
	must(put_text(path, content, 0644));
}

void pause_us(uint64_t us)
{
	nanosleep(&(struct timespec){ (time_t)(us / 1000000), (long)(us % 1000000 * 1000) }, NULL);
}

bool retry(uint64_t since_us)
{
	pause_us(in_guest() ? 50000 : 2000);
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

static void choose_agent(const char *program)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/bin/%s", rig.scratch, program);
	rig.agent.program = path;
}

void rig_spawn(const char *program)
{
	choose_agent(program);
	agent_spawn(&rig.agent);
}

void rig_start(const char *program)
{
	uint64_t began_us = clock_now_us();

	choose_agent(program);
	agent_start(&rig.agent);
	rig.start_us = clock_now_us() - began_us;
	rig.client = rig.client ?: rig_connect();
}

struct sbx_client *rig_connect(void)
{
	const struct sbx_connect_opts opts = { sizeof(opts), .socket = rig.agent.socket };
	struct sbx_client *client = NULL;

	need(sbx_connect(&opts, &client, &err));
	return client;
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
	child = fork_bound(SIGKILL);
	if (!child) {
		signals_reset();
		return;
	}
	while (sigwaitinfo(&signals, NULL) < 0)
		;
	kill(child, SIGKILL);
	status = await_exit(child);
	/* The agent ends with the child, but not at once. */
	eventually(!agent_tear_down(&rig.agent));
	if (in_guest())
		umount2(in_scratch("state"), MNT_DETACH);
	remove_all(rig.scratch);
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
	if (fork_bound(SIGKILL))
		return;
	for (;;) {
		auto_close int fd = accept(listener, NULL, NULL);

		send(fd, "!", 1, MSG_NOSIGNAL);
	}
}

/* The resolver answers nothing. The log is large enough never to rotate. */
static void write_config(void)
{
	int resolver;

	bind_loopback(SOCK_DGRAM, &resolver);
	/* SIGTERM would not end one that is paused. */
	rig.agent = (struct agent){ rig.scratch, .orphan_signal = SIGKILL };
	choose_agent("sbxd");
	agent_configure(&rig.agent, text("\"proxy\": {\"resolver\": \"127.0.0.1:%d\"}, "
					 "\"audit\": {\"max_size\": \"64M\"}",
					 resolver));
	setenv("SBX_CONFIG", rig.agent.config, 1);
	unsetenv("SBX_SOCKET");
}

/* A copy, since ordinary users and sandboxes may be unable to reach the build folder. */
static void copy_programs(void)
{
	static const char script[] =
		"cd \"${SBX_BUILD:-build}\" && mkdir \"$0/bin\" && cp -r libexec share \"$0\" &&"
		"cp bin/sbxd bin/sbxctl tests/stress/stress tests/stress/upgrade/sbxd-upgrade \"$0/bin\"";

	if (await_exit(spawn_bound(SIGKILL, -1, WORDS("/bin/sh", "-c", script, rig.scratch))))
		tap_bail("cannot copy the programs");
}

void rig_init(unsigned int seed)
{
	srandom(seed);
	signals_reset();
	umask(022);
	must(scratch_make("stress", rig.scratch, sizeof(rig.scratch)));
	start_greeter(&rig.open_port);
	start_greeter(&rig.closed_port);
	copy_programs();
	write_config();
	supervise();
	must(mkdir(in_scratch("state"), 0700));
	if (in_guest())
		must(mount("state", in_scratch("state"), "tmpfs", 0, "mode=0700"));
	must(mkdir(in_scratch("work"), 0755));
	must(chdir(in_scratch("work")));
	put_file("plain", "plain\n");
	put_file("secret", "secret\n");
}
