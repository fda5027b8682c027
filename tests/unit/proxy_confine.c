// SPDX-License-Identifier: MIT
/* Each call is made in a child, once as it is and once confined. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/host.h"
#include "proxy/confine.h"
#include "proxy/lookup.h"
#include "support/fixture.h"

#define CONFINE_FAILED 255

/* What each call fails with once confined. PEER is the test's own process. */
#define CALLS(TRY)                                                    \
	TRY(0, open("granted", O_RDONLY))                             \
	TRY(0, open(LOOKUP_HOSTS_FILE, O_RDONLY))                     \
	TRY(0, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0))       \
	TRY(0, socket(AF_INET, SOCK_DGRAM, IPPROTO_UDP))              \
	TRY(0, prlimit(0, RLIMIT_NOFILE, NULL, &limit))               \
	TRY(EACCES, open("private", O_RDONLY))                        \
	TRY(EACCES, open(".", O_RDONLY | O_DIRECTORY))                \
	TRY(ENOSYS, open("granted", O_WRONLY))                        \
	TRY(ENOSYS, open("granted", O_RDONLY | O_TRUNC))              \
	TRY(ENOSYS, open("new", O_RDONLY | O_CREAT, 0600))            \
	TRY(ENOSYS, rename("private", "private"))                     \
	TRY(ENOSYS, chmod("private", 0600))                           \
	TRY(ENOSYS, execl("/bin/true", "true", NULL))                 \
	TRY(ENOSYS, syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))          \
	TRY(ENOSYS, kill(peer, 0))                                    \
	TRY(ENOSYS, tgkill(peer, peer, 0))                            \
	TRY(ENOSYS, prlimit(peer, RLIMIT_NOFILE, NULL, &limit))       \
	TRY(ENOSYS, fcntl(open("granted", O_RDONLY), F_SETOWN, peer)) \
	TRY(ENOSYS, socket(AF_UNIX, SOCK_STREAM, 0))                  \
	TRY(ENOSYS, socket(AF_NETLINK, SOCK_DGRAM, 0))                \
	TRY(ENOSYS, socketpair(AF_UNIX, SOCK_DGRAM, 0, pair))         \
	TRY(ENOSYS, syscall(SYS_mmap, 0, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

#define DESCRIBE(errnum, call) { errnum, #call },
#define MAKE_IF_CHOSEN(errnum, call) \
	if (!index--)                \
		return (call) < 0 ? errno : 0;

static const struct {
	int errnum;
	const char *text;
} calls[] = { CALLS(DESCRIBE) };

static int make_call(size_t index, pid_t peer)
{
	struct rlimit limit;
	int pair[2];

	CALLS(MAKE_IF_CHOSEN)
	return EINVAL;
}

static void assert_answer(size_t index, bool confined, int expected)
{
	pid_t peer = getpid(), child = fork();
	int status = 0;

	assert_return_code(child, errno);
	/* The sanitizer's _exit() makes calls of its own. */
	if (!child)
		syscall(SYS_exit_group,
			confined && confine((const char *[]){ "granted", NULL }, NULL)
				? CONFINE_FAILED
				: make_call(index, peer));
	assert_int_equal(waitpid(child, &status, 0), child);
	if (!WIFEXITED(status) || WEXITSTATUS(status) != expected)
		fail_msg("%s, %s: status %#x", calls[index].text, confined ? "confined" : "free",
			 status);
}

static void only_the_proxys_own_calls_are_left(void **state)
{
	bool has_landlock = host_landlock_abi(NULL) > 0;

	put_file("granted", "text");
	put_file("private", "text");
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_answer(i, false, 0);
		assert_answer(i, true,
			      calls[i].errnum == EACCES && !has_landlock ? 0 : calls[i].errnum);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { fixture_test(only_the_proxys_own_calls_are_left) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
