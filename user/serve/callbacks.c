// SPDX-License-Identifier: MIT
#include "serve/callbacks.h"

#include <string.h>

/* Takes PARAMS. */
static int ask_client(const struct setup *setup, const char *method, struct json_object *params,
		      int cancel_fd, struct json_object **result)
{
	uint64_t id = 0;
	int ret;

	field_set_number(params, "owner", setup->owner);
	ret = rpc_ask(setup->peer->rpc, method, params, cancel_fd, &id, result);
	if (ret != -ECANCELED)
		return ret;
	params = json_object_new_object();
	field_set_number(params, "call", id);
	rpc_notify(setup->peer->rpc, "cancel", params);
	return ret;
}

int callback_tool(void *context, const struct sbx_tool_call *call, char **json,
		  struct sbx_error *err)
{
	struct json_object *params = json_object_new_object();
	auto_json struct json_object *result = NULL;
	int ret;

	field_set_text(params, "sandbox", call->sandbox);
	field_set_text(params, "server", call->server);
	field_set_text(params, "tool", call->tool);
	field_set_text(params, "resource", call->resource);
	if (call->arguments)
		field_set(params, "arguments", rpc_verbatim(strdup(call->arguments)));
	ret = ask_client(context, "tool", params, call->cancel_fd ? (int)call->cancel_fd : -1,
			 &result);
	if (ret == -EBUSY)
		return error_set(err, SBX_ERR_LIMIT, "the host is busy with too many calls");
	if (ret)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the program that offers it gave no result");
	if (!field_text(result, "json"))
		return error_set(err, error_code_parse(field_text(result, "code") ?: "io"), "%s",
				 field_text(result, "message") ?: "the tool failed");
	*json = strdup(field_text(result, "json"));
	return *json ? 0 : error_memory(err);
}

enum sbx_answer answer_parse(const char *word)
{
	static const char *const words[] = { [SBX_ANSWER_NO] = "no",
					     [SBX_ANSWER_ONCE] = "once",
					     [SBX_ANSWER_SANDBOX] = "sandbox",
					     [SBX_ANSWER_ALWAYS] = "always" };

	for (size_t answer = SBX_ANSWER_NO; word && answer < ARRAY_SIZE(words); answer++)
		if (!strcmp(word, words[answer]))
			return answer;
	return SBX_ANSWER_NONE;
}

enum sbx_answer callback_question(void *context, const struct sbx_question *question)
{
	struct json_object *params = json_object_new_object();
	auto_json struct json_object *result = NULL;

	field_set_number(params, "number", question->number);
	field_set_text(params, "sandbox", question->sandbox);
	field_set_text(params, "op", question->op);
	field_set_text(params, "target", question->target);
	field_set_text(params, "rule", question->rule);
	field_set_text(params, "comm", question->comm);
	field_set_text(params, "text", question->text);
	ask_client(context, "question", params, question->cancel_fd, &result);
	return answer_parse(json_string_of(result));
}
