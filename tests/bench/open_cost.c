// SPDX-License-Identifier: MIT
/*
 * Prints the nanoseconds that one open() and close() of PATH take: open_cost [--landlock] PATH
 * In a guest that counts instructions, each nanosecond is one of them.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "enforcer/landlock/abi.h"

#define ROUNDS 9
#define CALLS 2000

/* The cheapest case for Landlock that checks anything: one rule, on the root. */
static void enter_landlock(void)
{
	struct ruleset_attributes handled = { FS_READ_FILE | FS_READ_DIR | FS_WRITE_FILE };
	struct path_rule rule = { handled.fs, open("/", O_PATH | O_CLOEXEC) };
	long fd = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	if (fd < 0 || syscall(SYS_landlock_add_rule, fd, RULE_PATH, &rule, 0) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_landlock_restrict_self, fd, 0))
		err(1, "cannot enter a Landlock domain");
}

int main(int argc, char **argv)
{
	uint64_t best_us = UINT64_MAX;

	if (argc == 3 && !strcmp(argv[1], "--landlock"))
		enter_landlock();
	else if (argc != 2)
		errx(2, "usage: open_cost [--landlock] PATH");
	/* The quickest round is the one that other tasks disturbed least. */
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_us = clock_now_us();
		uint64_t took_us;

		for (int i = 0; i < CALLS; i++)
			if (close(open(argv[argc - 1], O_RDONLY | O_CLOEXEC)))
				err(1, "cannot open %s", argv[argc - 1]);
		took_us = clock_now_us() - start_us;
		best_us = took_us < best_us ? took_us : best_us;
	}
	printf("%llu\n", (unsigned long long)(best_us * 1000 / CALLS));
	return 0;
}
