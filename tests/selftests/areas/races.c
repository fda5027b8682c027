// SPDX-License-Identifier: MIT
/* Verdicts stay right while a process outside renames and unlinks what is being judged. */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "areas.h"

/*
 * One folder moves between the two denied paths and another between the two allowed ones. Each
 * move changes both the parent and the name, so half of one gives the opposite verdict. LONG does
 * not fit in a dentry, which makes a rename switch buffers.
 */
#define LONG "a-name-that-is-too-long-to-be-stored-inside-its-dentry"
#define DENIED_HERE "left/x"
#define DENIED_THERE "right/" LONG
#define ALLOWED_HERE "left/" LONG
#define ALLOWED_THERE "right/x"

#define ROUNDS 300
#define MOVES_MIN 300

static const char policy[] = "{'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE'],"
			     "'deny_read': ['" DENIED_HERE "', '" DENIED_THERE "', '**/.env']}}";

/* Opened before the race begins, in the probe and here. */
static int denied_fd, allowed_fd;

static long hold_folders(const struct call *call)
{
	denied_fd = open(DENIED_HERE, O_PATH | O_CLOEXEC);
	allowed_fd = open(ALLOWED_HERE, O_PATH | O_CLOEXEC);
	return result_of(denied_fd < 0 ? denied_fd : allowed_fd);
}

static void move_folders(void)
{
	must(rename(DENIED_HERE, DENIED_THERE));
	must(rename(ALLOWED_HERE, ALLOWED_THERE));
	must(rename(DENIED_THERE, DENIED_HERE));
	must(rename(ALLOWED_THERE, ALLOWED_HERE));
}

/* Each name always exists, but the file that a look-up finds may lose it before it is judged. */
static void replace_files(void)
{
	must(mknod("stage/.env", S_IFREG | 0666, 0));
	must(rename("stage/.env", ".env"));
	must(mknod("stage/okay", S_IFREG | 0666, 0));
	must(rename("stage/okay", "okay"));
}

/* Each of these returns whether both of its calls had the right result. */
static bool open_in_folders(void)
{
	return result_closing(openat(denied_fd, "file", O_RDONLY | O_CLOEXEC)) == -EACCES &&
	       !result_closing(openat(allowed_fd, "file", O_RDONLY | O_CLOEXEC));
}

static bool unlink_in_folders(void)
{
	return result_of(unlinkat(denied_fd, "file", 0)) == -EACCES &&
	       !mknodat(allowed_fd, "new", S_IFREG | 0666, 0) && !unlinkat(allowed_fd, "new", 0);
}

static bool rename_in_folders(void)
{
	return result_of(renameat(denied_fd, "file", denied_fd, "moved")) == -EACCES &&
	       !renameat(allowed_fd, "file", allowed_fd, "moved") &&
	       !renameat(allowed_fd, "moved", allowed_fd, "file");
}

static bool open_replaced(void)
{
	return result_closing(open(".env", O_RDONLY | O_CLOEXEC)) == -EACCES &&
	       !result_closing(open("okay", O_RDONLY | O_CLOEXEC));
}

static const struct race {
	const char *name;
	void (*outside)(void);
	bool (*inside)(void);
} races[] = {
	{ "opens in folders that are renamed", move_folders, open_in_folders },
	{ "unlinks in folders that are renamed", move_folders, unlink_in_folders },
	{ "renames in folders that are renamed", move_folders, rename_in_folders },
	{ "opens of files that are replaced", replace_files, open_replaced },
};

/* Returns how many rounds of the numbered race went wrong. */
static long run_rounds(const struct call *call)
{
	long wrong = 0;

	for (int i = 0; i < ROUNDS; i++)
		wrong += !races[call->number].inside();
	return wrong;
}

struct racer {
	_Atomic long moves;
	_Atomic bool stop;
};

/* Returns the number of rounds, each of which has one denial. */
static long run_race(struct probe *probe, const struct race *race)
{
	struct racer *racer = mmap(NULL, sizeof(*racer), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	long rounds = 0, wrong = 0;
	int status;
	pid_t pid;

	must(racer == MAP_FAILED ? -1 : 0);
	fflush(stdout);
	pid = must(fork());
	if (!pid) {
		for (; !racer->stop; racer->moves++)
			race->outside();
		_exit(0);
	}
	while (rounds < 4 * ROUNDS || (racer->moves < MOVES_MIN && !waitpid(pid, NULL, WNOHANG))) {
		wrong += probe_call(probe, &(struct call){ run_rounds, .number = race - races });
		rounds += ROUNDS;
	}
	racer->stop = true;
	must(waitpid(pid, &status, 0));
	tap_note("%ld of %ld rounds went wrong during %ld moves", wrong, rounds, racer->moves);
	tap_result(!wrong && !status, "%s", race->name);
	munmap(racer, sizeof(*racer));
	return rounds;
}

static bool unconfined_calls_succeed(void)
{
	return !result_closing(openat(denied_fd, "file", O_RDONLY | O_CLOEXEC)) &&
	       !renameat(denied_fd, "file", denied_fd, "moved") &&
	       !unlinkat(denied_fd, "moved", 0) &&
	       !result_closing(open(".env", O_RDONLY | O_CLOEXEC));
}

void area_races(void)
{
	struct probe probe = { policy };
	uint64_t denials = 0;

	fixture_enter("races");
	fixture_tree(DENIED_HERE "/file", ALLOWED_HERE "/file", "right/", "stage/", ".env", "okay");
	probe_start(&probe);
	feed_close(&probe.feed);
	must(hold_folders(NULL));
	must(probe_call(&probe, &(struct call){ hold_folders }));
	for (size_t i = 0; i < ARRAY_SIZE(races); i++)
		denials += run_race(&probe, &races[i]);
	tap_result(probe_end(&probe) == denials, "the result counts each denial once");
	tap_result(unconfined_calls_succeed(), "the denied calls succeed outside");
	probe_free(&probe);
	close(denied_fd);
	close(allowed_fd);
}
