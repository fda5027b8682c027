// SPDX-License-Identifier: MIT
/*
 * sbx-tls: holds a sandbox's secrets, and ends TLS for the hosts that they are for. It can open no
 * file and no socket: sbx-proxy hands it each connection. docs/secrets.md has the messages.
 */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/system.h"
#include "protocol/proxy_start.h"
#include "protocol/spec.h"
#include "proxy/confine.h"
#include "proxy/settings.h"
#include "proxy/tls/secrets.h"
#include "proxy/tls/session.h"
#include "proxy/tls/trust.h"

#define KEPT_MEMORY (4 << 20)

/* Made before confinement, for the answer to "secrets". */
static int bundle_fd = -1;

static void on_proxy_message(void *tls, struct message *message)
{
	if (message_is(message, "session"))
		session_start(tls, message);
	else if (message_is(message, "done"))
		session_reported(tls, field_number(message->json, "id"));
}

static void on_proxy_closed(void *owner)
{
	channel_free(take_ptr(&((struct tls *)owner)->proxy));
}

/* Loading the authorities takes tens of milliseconds, so the client does not wait for that. */
static int serve_open(void *owner, struct message *request, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_proxy_message, on_proxy_closed };
	struct tls *tls = owner;

	if (request->fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL, "\"open\" needs a socket");
	close_fd(&bundle_fd);
	trust_load(tls->to_server, &tls->bundle);
	buffer_done(&tls->bundle);
	channel_free(tls->proxy);
	tls->proxy = channel_new(tls->loop, request->fds[0], &handlers, tls);
	if (tls->proxy)
		take_fd(&request->fds[0]);
	return 0;
}

static int write_bundle(const struct tls *tls)
{
	auto_buffer struct buffer own = { 0 };

	authority_write(&tls->authority, &own);
	if (own.failed || tls->bundle.failed)
		return -ENOMEM;
	return file_write_fd(bundle_fd, own.data, own.size)
		       ?: file_write_fd(bundle_fd, tls->bundle.data, tls->bundle.size);
}

/* It is served once, and only before the socket has gone to the worker. */
static int serve_secrets(void *owner, struct message *request, struct sbx_error *err)
{
	struct json_object *secrets = field_get(request->json, "secrets", json_type_array);
	auto_buffer struct buffer pem = { 0 };
	struct tls *tls = owner;
	int ret;

	if (bundle_fd < 0)
		return error_set(err, SBX_ERR_PROTOCOL, "\"secrets\" must come first, and once");
	ret = request->fd_count ? bulk_read(request->fds[0], TLS_BUNDLE_MAX, &pem, err) : 0;
	ret = ret ?: secrets_take(secrets, &tls->masks, err);
	if (ret)
		return ret;
	trust_add(&tls->bundle, &pem);
	if (!authority_init(&tls->authority) || write_bundle(tls))
		return error_set(err, SBX_ERR_INTERNAL, "cannot make the sandbox's authority");
	tls->secrets = json_object_get(secrets);
	channel_send_fd(tls->owner, message_reply(request->json, "bundle"), bundle_fd);
	close_fd(&bundle_fd);
	return 0;
}

static void on_message(void *owner, struct message *message)
{
	static const struct request_kind routes[] = {
		{ "secrets", "secrets:a!", serve_secrets },
		{ "open", "", serve_open },
		{ NULL },
	};

	channel_route(((struct tls *)owner)->owner, routes, message);
}

static void on_closed(void *owner)
{
	_exit(EXIT_SUCCESS);
}

/* A host may have no authorities at all, while the client brings its own. */
static int read_bundle(struct tls *tls, struct sbx_error *err)
{
	auto_buffer struct buffer pem = { 0 };
	struct settings settings;
	int ret = settings_read(&settings, err);

	if (ret)
		return ret;
	ret = file_read(AT_FDCWD, settings.ca_file ?: settings_system_bundle(), TLS_BUNDLE_MAX,
			&pem);
	if (ret && settings.ca_file)
		return error_system(err, ret, "proxy.ca_file: cannot read %s", settings.ca_file);
	trust_add(&tls->bundle, &pem);
	return 0;
}

static int prepare(struct tls *tls, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	int ret = read_bundle(tls, err);

	if (ret)
		return ret;
	bundle_fd = memfd_create("sbx-bundle", MFD_CLOEXEC);
	if (bundle_fd < 0 || !sessions_init(tls))
		return error_set(err, SBX_ERR_INTERNAL, "cannot set up TLS");
	fd_raise_limit();
	/* Buffers come and go with each burst, and fresh pages would cost more than the cipher. */
	mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY);
	mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
	tls->loop = event_base_new();
	tls->owner = tls->loop ? channel_new(tls->loop, PROXY_FD_CONTROL, &handlers, tls) : NULL;
	return tls->owner ? confine_offline(err) : error_memory(err);
}

int main(int argc, char **argv)
{
	static struct tls tls;
	struct sbx_error err;

	if (argc != 1 || !wire_accepts(PROXY_FD_CONTROL)) {
		fputs("sbx-tls: only sbxd starts this program\n", stderr);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	fd_fill_stdio();
	if (prepare(&tls, &err))
		wire_refuse(PROXY_FD_CONTROL, &err);
	else
		event_base_dispatch(tls.loop);
	return EXIT_FAILURE;
}
