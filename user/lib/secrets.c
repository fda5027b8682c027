// SPDX-License-Identifier: MIT
#include "lib/secrets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "base/system.h"
#include "protocol/proxy_start.h"
#include "protocol/tools.h"
#include "rules/route.h"

/* A shorter one could not be masked in answers without damage to them. */
#define SECRET_SIZE_MIN 8

/* Each names a file of authorities to some common program. */
static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",     "NODE_EXTRA_CA_CERTS",  "REQUESTS_CA_BUNDLE",
	"CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",	     "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",	     "DENO_CERT",
	"npm_config_cafile", "CODEX_CA_CERTIFICATE",
};

static int read_secret_file(const char *path, struct buffer *value, struct sbx_error *err)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat st;
	int ret;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_system(err, errno, "cannot read the secret in %s", path);
	if (!S_ISREG(st.st_mode))
		return error_set(err, SBX_ERR_INVALID, "the secret in %s is no regular file", path);
	ret = file_read_fd(fd, SECRET_SIZE_MAX, value);
	/* The caller names the limit. */
	return ret && ret != -EFBIG ? error_system(err, ret, "cannot read the secret in %s", path)
				    : 0;
}

static bool names_secret(const struct profile *profile, const char *source)
{
	for (const char **named = profile->secrets; named && *named; named++)
		if (!strcmp(*named, source))
			return true;
	return false;
}

int secret_read(const struct profile *profile, const char *source, struct buffer *value,
		struct sbx_error *err)
{
	int ret = 0;

	if (!profile->own)
		return error_set(err, SBX_ERR_FORBIDDEN,
				 "this route adds a secret, and the sandbox is another user's");
	if (!names_secret(profile, source))
		return error_set(
			err, SBX_ERR_FORBIDDEN,
			"the secret (%s) was not in the policy when this handle was opened",
			source);
	if (!strncmp(source, SECRET_FILE, strlen(SECRET_FILE)))
		ret = read_secret_file(source + strlen(SECRET_FILE), value, err);
	else if (!strncmp(source, SECRET_ENV, strlen(SECRET_ENV)))
		buffer_add_text(value, secure_getenv(source + strlen(SECRET_ENV)) ?: "");
	if (ret || value->failed)
		return ret ?: error_memory(err);
	if (value->size > SECRET_SIZE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the secret (%s) is over %d bytes", source,
				 SECRET_SIZE_MAX);
	/* A server trims the whitespace around a value, and its echo must still be recognised. */
	while (value->size && strchr(" \t\r\n", value->data[value->size - 1]))
		buffer_resize(value, value->size - 1);
	if (!value->size)
		return error_set(err, SBX_ERR_NOT_FOUND, "the secret (%s) is unset or empty",
				 source);
	buffer_consume(value, strspn(value->data, " \t"));
	if (!header_value_is_valid(value->data, value->size))
		return error_set(err, SBX_ERR_INVALID,
				 "the secret (%s) must be one line without control characters",
				 source);
	return 0;
}

struct gift {
	struct json_object *secrets;	  /* for sbx-tls */
	struct json_object *env, *active; /* for the worker */
};

static void gift_done(struct gift *gift)
{
	json_object_put(gift->secrets);
	json_object_put(gift->env);
	json_object_put(gift->active);
}

static int append(struct json_object *list, struct json_object *item, struct sbx_error *err)
{
	if (list && item && !json_object_array_add(list, item))
		return 0;
	json_object_put(item);
	return error_memory(err);
}

static int set_variable(struct gift *gift, const char *name, const char *value,
			struct sbx_error *err)
{
	auto_buffer struct buffer entry = { 0 };

	buffer_printf(&entry, "%s=%s", name, value);
	return append(gift->env, entry.failed ? NULL : json_object_new_string(entry.data), err);
}

static int read_variable(const struct profile *profile, const char *name, struct buffer *value,
			 struct sbx_error *err)
{
	auto_buffer struct buffer source = { 0 };
	int ret;

	buffer_printf(&source, SECRET_ENV "%s", name);
	ret = source.failed ? error_memory(err) : secret_read(profile, source.data, value, err);
	if (ret || (value->size >= SECRET_SIZE_MIN && profile->proxied))
		return ret;
	if (profile->proxied)
		ret = error_set(err, SBX_ERR_INVALID, "the secret in %s is shorter than %d bytes",
				name, SECRET_SIZE_MIN);
	else
		ret = error_set(err, SBX_ERR_INVALID,
				"the secret in %s cannot be kept outside on the host's network",
				name);
	error_hint(
		err,
		"unset it, or let the sandbox see it: \"drop\": [\"%s\"], \"env\": {\"pass\": [\"%s\"]}",
		name, name);
	return ret;
}

static int add_secret(struct gift *gift, const struct profile *profile, const char *name,
		      struct sbx_error *err)
{
	auto_buffer struct buffer value = { 0 };
	char placeholder[sizeof("sbx-secret-" SECRET_PLACEHOLDER_END) + 32];
	struct json_object *secret;
	uint64_t numbers[2];
	int ret = read_variable(profile, name, &value, err);

	if (ret)
		return ret;
	if (getrandom(numbers, sizeof(numbers), 0) < 0)
		return error_system(err, errno, "cannot make a placeholder");
	snprintf(placeholder, sizeof(placeholder),
		 "sbx-secret-%016" PRIx64 "%016" PRIx64 SECRET_PLACEHOLDER_END, numbers[0],
		 numbers[1]);
	secret = json_object_new_object();
	field_set_text(secret, "env", name);
	field_set_text(secret, "placeholder", placeholder);
	field_set_text(secret, "value", value.data);
	field_set(secret, "hosts", json_object_new_array());
	ret = append(gift->secrets, secret, err);
	ret = ret ?: append(gift->active, json_object_new_string(name), err);
	return ret ?: set_variable(gift, name, placeholder, err);
}

static struct json_object *find_secret(const struct gift *gift, const char *name)
{
	for (size_t i = 0; i < jsonc_count(gift->secrets); i++)
		if (!strcmp(field_text(jsonc_item(gift->secrets, i), "env") ?: "", name))
			return jsonc_item(gift->secrets, i);
	return NULL;
}

static int add_grant(struct gift *gift, const struct profile *profile, struct json_object *grant,
		     struct sbx_error *err)
{
	const char *name = field_text(grant, "env") ?: "";
	int ret = 0;

	if (!*(secure_getenv(name) ?: ""))
		return 0;
	if (!find_secret(gift, name))
		ret = add_secret(gift, profile, name, err);
	if (ret)
		return ret;
	return append(jsonc_get(find_secret(gift, name), "hosts"),
		      json_object_new_string(field_text(grant, "host") ?: ""), err);
}

/* What the caller trusts besides the system's authorities, such as a company's proxy. */
static int pack_own_authorities(void)
{
	auto_buffer struct buffer pem = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++) {
		const char *path = secure_getenv(bundle_variables[i]);
		auto_buffer struct buffer one = { 0 };

		if (path && !file_read(AT_FDCWD, path, TLS_BUNDLE_MAX, &one) && one.size &&
		    !strstr(pem.data ?: "", one.data))
			buffer_printf(&pem, "%s\n", one.data);
	}
	return pem.failed ? -ENOMEM : memfd_from(pem.data, pem.size);
}

static int tell_worker(struct sbx_sandbox *sandbox, struct gift *gift, const int fds[2],
		       struct sbx_error *err)
{
	char path[sizeof(EXEC_FILES_FOLDER "/") + EXEC_FILES_NAME_SIZE];
	auto_connection struct connection *conn = NULL;
	auto_message struct message reply = { 0 };
	struct json_object *request;
	int ret = link_take(&sandbox->worker, &conn, err);

	/* A snapshot can bring the bundle of an earlier sandbox with the same ID. */
	snprintf(path, sizeof(path), EXEC_FILES_FOLDER "/" EXEC_FILES_PREFIX "%" PRIx64 "-ca.pem",
		 clock_wall_us());
	for (size_t i = 0; !ret && i < ARRAY_SIZE(bundle_variables); i++)
		ret = set_variable(gift, bundle_variables[i], path, err);
	if (ret)
		return ret;
	request = message_new("secrets");
	field_set(request, "env", json_object_get(gift->env));
	field_set(request, "active", json_object_get(gift->active));
	field_set_text(request, "bundle", basename(path));
	ret = connection_send(conn, request, fds, 2, err);
	ret = ret ?: connection_receive(conn, -1, &reply, err);
	return ret ?: message_expect(&reply, "done", err);
}

/* The values go straight to sbx-tls. Neither the agent nor the worker sees them. */
static int deliver(struct sbx_sandbox *sandbox, struct gift *gift, struct sbx_error *err)
{
	auto_close int authorities = pack_own_authorities();
	auto_cleanup(link_done) struct link tls = { 0 };
	auto_message struct message reply = { 0 };
	struct json_object *request;
	int ret;

	if (authorities < 0)
		return error_system(err, authorities, "cannot pass the trusted authorities");
	ret = link_call(&sandbox->client->agent, sandbox_request("tls", sandbox->id), -1, "tls",
			&reply, err);
	if (ret)
		return ret;
	link_init(&tls, take_fd(&reply.fds[0]), "sbx-tls");
	message_done(&reply);
	request = message_new("secrets");
	field_set(request, "secrets", json_object_get(gift->secrets));
	ret = connection_call(&tls.first, request, authorities, "bundle", &reply, err);
	return ret ?: tell_worker(sandbox, gift, (int[]){ tls.first.wire.fd, reply.fds[0] }, err);
}

int secrets_give(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	struct json_object *grants = sandbox->profile->secret_grants;
	auto_cleanup(gift_done) struct gift gift = { 0 };
	int ret = 0;

	if (!grants)
		return 0;
	gift = (struct gift){ json_object_new_array(), json_object_new_array(),
			      json_object_new_array() };
	for (size_t i = 0; !ret && i < jsonc_count(grants); i++)
		ret = add_grant(&gift, sandbox->profile, jsonc_item(grants, i), err);
	return ret || !jsonc_count(gift.secrets) ? ret : deliver(sandbox, &gift, err);
}
