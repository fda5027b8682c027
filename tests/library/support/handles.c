// SPDX-License-Identifier: MIT
/* libsbx's calls, for tests that expect them to succeed. */
#include "fixture.h"

#define DEFINE_RELEASE(function)                     \
	static void release_##function(void *handle) \
	{                                            \
		function(handle);                    \
	}

DEFINE_RELEASE(sbx_disconnect)
DEFINE_RELEASE(sbx_policy_close)
DEFINE_RELEASE(sbx_release)
DEFINE_RELEASE(sbx_process_free)
DEFINE_RELEASE(sbx_result_free)

struct sbx_client *connect_client(void)
{
	struct sbx_connect_opts opts = { sizeof(opts), .socket = agent.socket };
	struct sbx_client *connected = NULL;

	assert_ok(sbx_connect(&opts, &connected, &err));
	return own(connected, release_sbx_disconnect);
}

const char *write_policy(const char *members)
{
	const char *path = text_of("%s/policy.json", agent.folder);

	if (members)
		write_file(path, text_of("{%s}", members));
	return path;
}

struct sbx_policy *own_policy(struct sbx_policy *policy)
{
	return own(policy, release_sbx_policy_close);
}

struct sbx_policy *open_policy_in(const char *workspace, const char *members)
{
	struct sbx_policy_opts opts = { sizeof(opts), SBX_POLICY_BEST_EFFORT, write_policy(members),
					workspace };
	struct sbx_policy *policy = NULL;

	assert_ok(sbx_policy_open(client, &opts, &policy, &err));
	return own_policy(policy);
}

struct sbx_policy *open_policy(const char *members)
{
	return open_policy_in(NULL, members);
}

struct sbx_sandbox *acquire(struct sbx_policy *policy)
{
	struct sbx_sandbox *sandbox = NULL;

	assert_ok(sbx_acquire(policy, NULL, &sandbox, &err));
	return own(sandbox, release_sbx_release);
}

static void destroy_if_left(void *id)
{
	sbx_destroy(client, id, NULL);
	free(id);
}

struct sbx_sandbox *create(struct sbx_policy *policy)
{
	struct sbx_sandbox *sandbox = NULL;

	assert_ok(sbx_create(policy, NULL, &sandbox, &err));
	own(strdup(sbx_sandbox_id(sandbox)), destroy_if_left);
	return own(sandbox, release_sbx_release);
}

struct sbx_sandbox *attach(const char *id)
{
	struct sbx_sandbox *sandbox = NULL;

	assert_ok(sbx_attach(client, id, &sandbox, &err));
	return own(sandbox, release_sbx_release);
}

struct sbx_sandbox *any_sandbox(void)
{
	return acquire(open_policy(OPEN_FS));
}

struct json_object *listed(const char *id)
{
	struct json_object *list;
	char *text = NULL;

	assert_ok(sbx_list(client, &text, &err));
	list = json_of(own(text, free));
	for (size_t i = 0; i < json_object_array_length(list); i++)
		if (!strcmp(field_text(json_object_array_get_idx(list, i), "sandbox"), id))
			return json_object_array_get_idx(list, i);
	return NULL;
}

uint64_t count_processes(struct sbx_sandbox *sandbox)
{
	struct json_object *entry = listed(sbx_sandbox_id(sandbox));

	assert_non_null(field_get(entry, "processes", json_type_int));
	return field_number(entry, "processes");
}

struct sbx_result *run(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts)
{
	struct sbx_result *result = NULL;

	assert_ok(sbx_run(sandbox, opts, &result, &err));
	return own(result, release_sbx_result_free);
}

const char *output_of(const struct sbx_result *result)
{
	if (result->exit_code)
		assert_string_equal(own(sbx_result_json(result, true), free), "a success");
	return result->out->data;
}

const char *shell(struct sbx_sandbox *sandbox, const char *script)
{
	return output_of(run(sandbox, EXEC(.shell = script)));
}

struct sbx_process *spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts)
{
	struct sbx_process *process = NULL;

	assert_ok(sbx_spawn(sandbox, opts, &process, &err));
	return own(process, release_sbx_process_free);
}

struct sbx_result *finish(struct sbx_process *process)
{
	struct sbx_result *result = NULL;

	assert_ok(sbx_process_wait(process, &result, &err));
	return own(result, release_sbx_result_free);
}

struct sbx_event next_event(struct sbx_process *process)
{
	struct sbx_event event = { 0 };

	assert_ok(sbx_process_next(process, patience_ms(), &event, &err));
	return event;
}

const char *await_output(struct sbx_process *process, const char *text)
{
	const char *seen = "";

	while (!strstr(seen, text)) {
		struct sbx_event event = next_event(process);

		if (event.kind != SBX_EVENT_STDOUT)
			assert_contains(seen, text);
		seen = text_of("%s%.*s", seen, (int)event.size, event.data);
	}
	return seen;
}

uint64_t start_job(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts)
{
	uint64_t job = 0;

	assert_ok(sbx_job_start(sandbox, opts, &job, &err));
	return job;
}

struct sbx_result *finish_job(struct sbx_sandbox *sandbox, uint64_t job)
{
	struct sbx_result *result = NULL;

	assert_ok(sbx_job_wait(sandbox, job, patience_ms(), &result, &err));
	return own(result, release_sbx_result_free);
}
