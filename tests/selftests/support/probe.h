/* SPDX-License-Identifier: MIT */
/* A sandbox, with a copy of this program in it that makes calls on request. */
#ifndef SELFTESTS_PROBE_H
#define SELFTESTS_PROBE_H

#include "call.h"
#include "feed.h"
#include "fixture.h"

#define PROBE_OPTION "--probe"
/* What a policy must let the probe read. */
#define PROBE_READS "'/usr', '/lib', '/lib64', '/etc', '" ROOT "/bin'"

struct probe {
	/* Set by the caller. */
	const char *policy_text; /* JSON, with ' for " */
	uid_t uid;
	const int *stdio; /* stdin and stdout; may be NULL */
	uint64_t policy_flags;
	const char *agent_socket; /* by default that of the agent under test */

	struct sbx_client *client;
	struct sbx_policy *policy;
	struct sbx_sandbox *sandbox;
	struct sbx_process *process;
	struct feed feed;
	int socket;
};

/* Makes the sandbox, with the current folder as its workspace, and runs nothing yet. */
void probe_prepare(struct probe *probe);
/* Whether this enforcer is known to refuse the policy. If so, tests that it does. */
bool probe_is_refused(const struct probe *probe);
/* Prepares and runs the probe. */
void probe_start(struct probe *probe);
long probe_call(struct probe *probe, const struct call *call);
/* Ends the probe, and returns its result for the caller to free. */
struct sbx_result *probe_result(struct probe *probe);
/* Ends the probe. Returns how many denials its result lists or counts as lost. */
uint64_t probe_end(struct probe *probe);
void probe_free(struct probe *probe);

#endif
