// SPDX-License-Identifier: MIT
#include "lib/result.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "lib/modules.h"
#include "lib/quarantine.h"
#include "lib/warnings.h"

struct result {
	struct sbx_result public;
	char sandbox[SBX_ID_LENGTH + 1];
	struct host host;
	struct profile *profile;
	struct json_object *exit;
	struct json_object *workspace;
	struct json_object *quarantined;
	struct json_object *warnings;
	struct json_object *cell;
	struct message collected;
	struct sbx_denial *denials;
	struct capture captures[2];
	struct sbx_output outputs[2];
};

static bool hit_limit(struct json_object *exit, const char *limit)
{
	struct json_object *list = field_get(exit, "limits_hit", json_type_array);

	for (size_t i = 0; list && i < json_object_array_length(list); i++)
		if (!strcmp(json_object_get_string(json_object_array_get_idx(list, i)) ?: "",
			    limit))
			return true;
	return false;
}

bool exit_timed_out(struct json_object *exit)
{
	return hit_limit(exit, "timeout");
}

bool exit_is_checkpoint(struct json_object *exit)
{
	return !strcmp(field_text(exit, "kind") ?: "", "checkpoint");
}

/* The command has run, so a silent agent makes a gap in the result, not an error. */
static void collect(struct result *result, struct sbx_sandbox *sandbox)
{
	struct json_object *request;

	/* Under Landlock, the worker knows of all denials but the proxy's. */
	if (!host_judges_in_kernel(&sandbox->client->host) && !sandbox->profile->proxied &&
	    !field_flag(result->exit, "refused"))
		return;
	request = sandbox_request("collect", sandbox->id);
	field_set_number(request, "leaf", field_number(result->exit, "leaf"));
	if (exit_is_checkpoint(result->exit))
		field_set_flag(request, "goes_on", true);
	result->public.audit_gap = link_call(&sandbox->client->agent, request, -1, "denials",
					     &result->collected, NULL) ||
				   field_flag(result->collected.json, "audit_gap") ||
				   field_flag(result->exit, "audit_gap");
	result->public.denials_lost = field_number(result->collected.json, "denials_lost");
}

static const char *text_or_empty(struct json_object *json, const char *key)
{
	return field_text(json, key) ?: "";
}

static bool list_denials(struct result *result)
{
	struct json_object *list = field_get(result->collected.json, "denials", json_type_array);
	size_t count = list ? json_object_array_length(list) : 0;
	const struct sbx_denial **pointers = calloc(count + 1, sizeof(void *));

	result->public.denials = pointers;
	result->denials = calloc(count + 1, sizeof(*result->denials));
	if (!pointers || !result->denials)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct json_object *json = json_object_array_get_idx(list, i);

		result->denials[i] = (struct sbx_denial){
			.op = text_or_empty(json, "op"),
			.target = text_or_empty(json, "target"),
			.rule = text_or_empty(json, "rule"),
			.comm = text_or_empty(json, "comm"),
			.count = field_number(json, "count"),
			.pid = field_number(json, "pid"),
			.allowed = !strcmp(text_or_empty(json, "verdict"), "would_deny"),
		};
		result->denials[i].cause =
			denial_cause(result->denials[i].rule, &result->denials[i].missing);
		pointers[i] = &result->denials[i];
	}
	return true;
}

static void take_output(struct result *result, struct capture output[2])
{
	for (int i = 0; i < 2; i++) {
		struct capture *capture = &result->captures[i];

		*capture = output[i];
		output[i] = (struct capture){ 0 };
		capture_finish(capture);
		result->outputs[i] =
			(struct sbx_output){ capture->kept.data ?: "", capture->kept.size,
					     capture->total, capture->file };
	}
}

int result_make(struct sbx_sandbox *sandbox, struct json_object *exit, struct capture output[2],
		struct sbx_result **out, struct sbx_error *err)
{
	struct result *result = calloc(1, sizeof(*result));

	if (!result)
		return error_memory(err);
	memcpy(result->sandbox, sandbox->id, sizeof(result->sandbox));
	result->host = sandbox->client->host;
	result->profile = profile_get(sandbox->profile);
	result->exit = json_object_get(exit);
	result->public = (struct sbx_result){
		.exit_code = (int)field_number(exit, "exit_code"),
		.signal = (int)field_number(exit, "signal"),
		.timed_out = exit_timed_out(exit),
		.oom_killed = hit_limit(exit, "memory"),
		.elapsed_ms = (double)field_number(exit, "elapsed_us") / 1000,
		.cpu_ms = (double)field_number(exit, "cpu_us") / 1000,
		.memory_peak = field_number(exit, "memory_peak"),
		.error = field_text(exit, "error"),
		.out = &result->outputs[0],
		.err = &result->outputs[1],
		.unenforced = result->profile->unenforced,
		.limits_hit = field_texts(exit, "limits_hit"),
		.isolation = field_text(exit, "isolation") ?: result->profile->isolation,
		.fuel_used = field_number(exit, "fuel_used"),
		.compiled = field_flag(exit, "compiled"),
	};
	/* A module that reaches its limit is refused more, and not killed. */
	if (field_text(exit, "isolation") && !strcmp(result->public.isolation, "wasm"))
		result->public.oom_killed &= result->public.signal == SIGKILL;
	modules_note_exit(sandbox, exit);
	result->quarantined = quarantine_sweep(sandbox->profile, field_flag(exit, "overlay"));
	if (result->quarantined)
		result->public.quarantined = strdup(json_text(result->quarantined) ?: "[]");
	result->warnings = warnings_find(sandbox->profile, exit);
	result->public.warnings = field_texts(result->warnings, "warnings");
	collect(result, sandbox);
	if (!list_denials(result) || !result->public.warnings || !result->public.limits_hit) {
		sbx_result_free(&result->public);
		return error_memory(err);
	}
	take_output(result, output);
	*out = &result->public;
	return 0;
}

void result_set_workspace(struct sbx_result *public, struct json_object *report)
{
	struct result *result = (struct result *)public;

	json_object_put(result->workspace);
	result->workspace = json_object_get(report);
	free((void *)public->workspace);
	public->workspace = report ? strdup(json_text(report) ?: "null") : NULL;
	public->branch = field_text(report, "branch");
}

void result_set_cell(struct sbx_result *public, struct json_object *cell)
{
	struct result *result = (struct result *)public;
	auto_buffer struct buffer text = { 0 };

	result->cell = cell;
	json_printable(&text, cell);
	public->cell = buffer_take(&text);
}

void sbx_result_free(struct sbx_result *public)
{
	struct result *result = (struct result *)public;

	if (!result)
		return;
	capture_done(&result->captures[0]);
	capture_done(&result->captures[1]);
	free((void *)public->denials);
	free((void *)public->limits_hit);
	free(result->denials);
	message_done(&result->collected);
	free((void *)public->workspace);
	json_object_put(result->workspace);
	free((void *)public->warnings);
	json_object_put(result->warnings);
	free((void *)public->quarantined);
	json_object_put(result->quarantined);
	free((void *)public->cell);
	json_object_put(result->cell);
	json_object_put(result->exit);
	profile_put(result->profile);
	free(result);
}

/* Written from whole numbers, so that the locale has no say. */
static void set_milliseconds(struct json_object *json, const char *key, uint64_t us)
{
	char text[32];

	snprintf(text, sizeof(text), "%" PRIu64 ".%03" PRIu64, us / 1000, us % 1000);
	field_set(json, key, json_object_new_double_s((double)us / 1000, text));
}

static void set_output(struct json_object *json, const char *const keys[3],
		       const struct sbx_output *output)
{
	auto_buffer struct buffer text = { 0 };

	utf8_repair(&text, output->data, output->size);
	field_set(json, keys[0], json_object_new_string_len(text.data ?: "", (int)text.size));
	field_set_number(json, keys[1], output->total);
	if (output->file)
		field_set_escaped(json, keys[2], output->file);
}

char *sbx_result_json(const struct sbx_result *public, bool with_output)
{
	const struct result *result = (const struct result *)public;
	struct json_object *denials = field_get(result->collected.json, "denials", json_type_array);
	auto_json struct json_object *json = json_object_new_object();
	auto_buffer struct buffer text = { 0 };

	field_set_text(json, "sandbox", result->sandbox);
	field_set_text(json, "enforcer", result->host.enforcer);
	field_set_text(json, "isolation", public->isolation);
	field_set_number(json, "exit_code", public->exit_code);
	field_set(json, "signal", public->signal ? json_object_new_int(public->signal) : NULL);
	field_set_flag(json, "timed_out", public->timed_out);
	field_set_flag(json, "oom_killed", public->oom_killed);
	set_milliseconds(json, "elapsed_ms", field_number(result->exit, "elapsed_us"));
	set_milliseconds(json, "cpu_ms", field_number(result->exit, "cpu_us"));
	field_set_number(json, "memory_peak", public->memory_peak);
	if (field_get(result->exit, "compiled", json_type_boolean)) {
		field_set(json, "fuel_used",
			  json_object_get(field_get(result->exit, "fuel_used", json_type_int)));
		field_set_flag(json, "compiled", public->compiled);
	}
	field_set(json, "denials", denials ? json_object_get(denials) : json_object_new_array());
	field_set_number(json, "denials_lost", public->denials_lost);
	field_set_flag(json, "audit_gap", public->audit_gap);
	field_set_texts(json, "unenforced", public->unenforced);
	field_set_texts(json, "limits_hit", public->limits_hit);
	field_set(json, "error", NULL);
	if (public->error)
		field_set_escaped(json, "error", public->error);
	if (result->workspace)
		field_set(json, "workspace", json_object_get(result->workspace));
	if (field_get(result->exit, "ports", json_type_object))
		field_set(json, "ports",
			  json_object_get(field_get(result->exit, "ports", json_type_object)));
	if (*public->warnings)
		field_set_texts(json, "warnings", public->warnings);
	if (result->quarantined)
		field_set(json, "quarantined", json_object_get(result->quarantined));
	if (result->cell)
		field_set(json, "cell", json_object_get(result->cell));
	if (with_output) {
		set_output(json, (const char *[]){ "stdout", "stdout_total", "stdout_file" },
			   public->out);
		set_output(json, (const char *[]){ "stderr", "stderr_total", "stderr_file" },
			   public->err);
	}
	json_printable(&text, json);
	return buffer_take(&text);
}
