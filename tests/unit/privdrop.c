// SPDX-License-Identifier: MIT
#include "pool/privdrop.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "support/fixture.h"

#define NOT_ALLOWED 2

/* To keep one's uid leaves a process dumpable, as a change does with fs.suid_dumpable=1. */
static void a_copy_of_the_agent_cannot_be_traced_by_its_new_owner(void **state)
{
	const struct identity same = { geteuid(), getegid() };
	pid_t child = fork();
	int status = 0;

	assert_return_code(child, errno);
	if (!child)
		_exit(privdrop_identity(&same) ? NOT_ALLOWED : prctl(PR_GET_DUMPABLE));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(prctl(PR_GET_DUMPABLE), 1);
	assert_int_equal(status, W_EXITCODE(geteuid() ? NOT_ALLOWED : 0, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_of_the_agent_cannot_be_traced_by_its_new_owner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
