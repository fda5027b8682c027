// SPDX-License-Identifier: MIT
/*
 * Prints the nanoseconds that some calls on PATH take: calls NAME PATH PROGRAM
 * In a guest that counts instructions, each nanosecond is one of them. NAME ends the figures'
 * names. As "landlock" it first enters Landlock, and as "filtered" also a seccomp filter.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/landlock_abi.h"
#include "support/rig.h"

#define ROUNDS 9

static char *path, *program;
static char other[PATH_MAX];
static struct sockaddr_in address = { AF_INET };
static int listener;

/* The cheapest case for Landlock that checks anything: one rule, on the root. */
static void enter_landlock(void)
{
	struct ruleset_attributes handled = { FS_READ_FILE | FS_READ_DIR | FS_WRITE_FILE |
					      FS_MAKE_REG | FS_REMOVE_FILE | FS_EXECUTE };
	struct path_rule rule = { handled.fs, open("/", O_PATH | O_CLOEXEC) };
	long fd = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	if (fd < 0 || syscall(SYS_landlock_add_rule, fd, RULE_PATH, &rule, 0) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_landlock_restrict_self, fd, 0))
		err(1, "cannot enter a Landlock domain");
}

/* The kernel remembers that a filter always allows a call, so a real one costs the same. */
static void enter_seccomp(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }))
		err(1, "cannot install a seccomp filter");
}

static void start_listener(void)
{
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }))
		err(1, "cannot listen");
}

static int call_open(void)
{
	return close(open(path, O_RDONLY | O_CLOEXEC));
}

static int call_create(void)
{
	return close(open(other, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) ?: unlink(other);
}

static int call_rename(void)
{
	return rename(path, other) ?: rename(other, path);
}

static int call_exec(void)
{
	run(WORDS(program));
	return 0;
}

static int call_connect(void)
{
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return connect(fd, (struct sockaddr *)&address, sizeof(address))
		       ?: close(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

static const struct call {
	const char *name;
	int (*make)(void);
	int repeats;
} calls[] = {
	{ "open", call_open, 2000 },	 { "create", call_create, 200 },
	{ "rename", call_rename, 200 },	 { "exec", call_exec, 10 },
	{ "connect", call_connect, 50 },
};

/* The quickest round is the one that other tasks disturbed least. */
static double best_ns(const struct call *call)
{
	double rounds[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		double start_ms = now_ms();

		for (int i = 0; i < call->repeats; i++)
			if (call->make())
				err(1, "%s failed", call->name);
		rounds[round] = (now_ms() - start_ms) * 1e6 / call->repeats;
	}
	return percentile(rounds, ROUNDS, 0);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: calls NAME PATH PROGRAM");
	if (!strcmp(argv[1], "landlock") || !strcmp(argv[1], "filtered"))
		enter_landlock();
	if (!strcmp(argv[1], "filtered"))
		enter_seccomp();
	path = argv[2];
	program = argv[3];
	snprintf(other, sizeof(other), "%s~", path);
	start_listener();
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		figure(best_ns(&calls[i]), "%s.%s", calls[i].name, argv[1]);
	return 0;
}
