// SPDX-License-Identifier: MIT
/* libsbx's side of sdk.py: for each line "run COUNT" on stdin, prints the ms of that many commands.
 */
#include <stdlib.h>
#include <string.h>

#include "support/rig.h"

int main(int argc, char **argv)
{
	const struct sbx_exec_opts opts = { sizeof(opts), 0,
					    (const char *[]){ "/bin/echo", "hello", NULL } };
	const struct sbx_policy_opts as_the_sdks = { sizeof(as_the_sdks), SBX_POLICY_EXPLAIN };
	struct sbx_sandbox *sandbox;
	struct sbx_policy *policy;
	char line[64];

	rig_open(argv);
	check(sbx_policy_open(rig.client, &as_the_sdks, &policy, &rig.error));
	check(sbx_acquire(policy, NULL, &sandbox, &rig.error));
	while (fgets(line, sizeof(line), stdin)) {
		for (long left = strtol(line + strcspn(line, " "), NULL, 10); left > 0; left--) {
			double start_ms = now_ms();
			struct sbx_result *result;

			check(sbx_run(sandbox, &opts, &result, &rig.error));
			if (strcmp(result->out->data, "hello\n") != 0)
				errx(1, "a command failed with status %d", result->exit_code);
			sbx_result_free(result);
			printf("%f ", now_ms() - start_ms);
		}
		printf("\n");
		fflush(stdout);
	}
	sbx_release(sandbox);
	return 0;
}
