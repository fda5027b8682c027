// SPDX-License-Identifier: MIT
#include "proxy/tls/session.h"

#include <openssl/x509v3.h>
#include <poll.h>
#include <string.h>
#include <utlist.h>

#include "base/jsonc.h"
#include "base/system.h"
#include "proxy/parse/exchange.h"
#include "proxy/tls/secrets.h"
#include "proxy/tls/side.h"

#define HANDSHAKE_TIMEOUT_MS 30000
/* For a refusal to be reported, and then to be read. */
#define PARTING_TIMEOUT_MS 10000
/* A server that is silent for this long has paused. */
#define PAUSE_MS 20
/* Longer than a round trip, for which a sandbox can make any server pause. */
#define LONG_PAUSE_MS 1000
/* Then other sessions have their turn. */
#define ROUNDS_MAX 8
#define HTTP_1_1 "\x08http/1.1"

struct session {
	struct tls *tls;
	uint64_t id;
	uint64_t source_port;
	struct side client, server;
	struct exchange exchange;
	enum {
		SHAKING_HANDS,
		RELAYING,
		REPORTING, /* a refusal */
		PARTING,   /* the client gets what is left */
	} state;
	bool is_whole;	 /* what the client has had, once it is parting */
	bool has_paused; /* the server, and the timer now waits for a long pause */
	bool misnamed;	 /* its hello named another host */
	struct event *timer, *resume;
	struct session *prev, *next;
};

static void session_free(struct session *session)
{
	DL_DELETE(session->tls->sessions, session);
	side_done(&session->client);
	side_done(&session->server);
	exchange_done(&session->exchange);
	if (session->timer)
		event_free(session->timer);
	if (session->resume)
		event_free(session->resume);
	free(session);
}

static void set_timer(struct session *session, uint64_t ms)
{
	const struct timeval timeout = clock_interval(ms);

	evtimer_add(session->timer, &timeout);
}

/* RULE may quote the client, and never the server. */
static void refuse(struct session *session, enum http_status status, const char *rule)
{
	struct json_object *report = message_new("refused");
	char target[ENDPOINT_TEXT_SIZE], reason[ENDPOINT_TEXT_SIZE + EXCHANGE_PROBLEM_SIZE + 16];

	endpoint_format(&session->exchange.server, target);
	snprintf(reason, sizeof(reason), "%s is refused (%s)", target, rule);
	/* In the middle of an answer, the client can only be cut off. */
	session->is_whole = session->exchange.state <= AWAITING_ANSWER;
	if (session->is_whole)
		http_write_failure(&session->client.output, status, reason);
	shutdown(session->server.fd, SHUT_RDWR);
	field_set_number(report, "id", session->id);
	field_set_text(report, "target", target);
	field_set_text(report, "rule", rule);
	field_set_number(report, "port", session->source_port);
	session->state = session->tls->proxy ? REPORTING : PARTING;
	if (session->tls->proxy)
		channel_send(session->tls->proxy, report);
	else
		json_object_put(report);
	set_timer(session, PARTING_TIMEOUT_MS);
}

static void refuse_server(struct session *session)
{
	const long verdict = SSL_get_verify_result(session->server.ssl);
	char rule[EXCHANGE_PROBLEM_SIZE];

	if (verdict == X509_V_OK)
		snprintf(rule, sizeof(rule), "floor: the server must speak TLS 1.2 or later");
	else
		snprintf(rule, sizeof(rule), "floor: the server's certificate is bad: %s",
			 X509_verify_cert_error_string(verdict));
	refuse(session, HTTP_BAD_GATEWAY, rule);
}

/* Each step returns whether anything has changed. */
static bool shake_hands(struct session *session)
{
	struct side *client = &session->client, *server = &session->server;
	bool changed = side_shake_hands(server);

	changed |= side_shake_hands(client);
	if (session->misnamed) {
		refuse(session, HTTP_FORBIDDEN, "floor: the TLS name differs from the host");
	} else if (client->ended) {
		session->state = PARTING;
	} else if (client->connected && server->ended) {
		refuse_server(session);
	} else if (client->connected && server->connected) {
		session->state = RELAYING;
		evtimer_del(session->timer);
	}
	return changed || session->state != SHAKING_HANDS;
}

static void part(struct session *session, bool is_whole)
{
	session->state = PARTING;
	session->is_whole = is_whole;
	evtimer_del(session->timer);
}

static int pass_down(struct session *session, bool *changed)
{
	struct side *client = &session->client, *server = &session->server;
	struct exchange *exchange = &session->exchange;
	int ret;

	if (client->output.size || !side_read(server))
		return 0;
	*changed = true;
	session->has_paused = false;
	ret = exchange_down(exchange, &server->input, &client->output);
	if (mask_stream_is_holding(&exchange->stream))
		set_timer(session, PAUSE_MS);
	if (!ret && (server->ended || exchange->state == OVERRUN))
		part(session, exchange_end(exchange, &client->output) && !server->broken);
	return ret;
}

static int pass_up(struct session *session, bool *changed)
{
	struct side *client = &session->client, *server = &session->server;
	int ret;

	*changed |= side_read(client);
	if (server->output.size)
		return 0;
	ret = exchange_up(&session->exchange, &client->input, &server->output);
	*changed |= server->output.size > 0;
	return ret;
}

/* Only a client without TLS may stop sending and still want its answer. */
static bool client_is_gone(const struct session *session)
{
	const struct side *client = &session->client;
	struct pollfd state = { client->fd };

	return client->deaf || (client->ended && !session->server.output.size &&
				(client->ssl || poll(&state, 1, 0) > 0));
}

static bool relay(struct session *session)
{
	bool changed = false;
	int ret = pass_down(session, &changed);

	if (!ret && session->state == RELAYING)
		ret = pass_up(session, &changed);
	if (!ret && (session->client.output.failed || session->server.output.failed))
		part(session, false);
	if (ret)
		refuse(session, -ret, session->exchange.problem);
	if (session->state != RELAYING)
		return true;
	changed |= side_write(&session->server);
	changed |= side_write(&session->client);
	if (!changed && client_is_gone(session)) {
		side_finish(&session->server);
		session->client.ended = changed = true;
		part(session, true);
	}
	return changed;
}

/* Closing on a client that is still sending would reset it before it reads the answer. */
static bool send_rest(struct session *session)
{
	struct side *client = &session->client;
	bool changed = side_write(client);

	if (!client->output.size && !client->deaf) {
		client->broken |= !session->is_whole;
		side_finish(client);
		if (client->deaf)
			set_timer(session, PARTING_TIMEOUT_MS);
	}
	buffer_done(&client->input);
	return side_read(client) || changed;
}

static bool step(struct session *session)
{
	switch (session->state) {
	case SHAKING_HANDS:
		return shake_hands(session);
	case RELAYING:
		return relay(session);
	case PARTING:
		return send_rest(session);
	default:
		return false;
	}
}

/* Events come only on a change, so this goes on until each socket would block. */
static void on_ready(int fd, short what, void *context)
{
	struct session *session = context;
	int rounds = 0;

	while (rounds < ROUNDS_MAX && step(session))
		rounds++;
	if (session->state == PARTING && session->client.deaf && session->client.ended) {
		session_free(session);
	} else if (rounds == ROUNDS_MAX) {
		/* Unlike an active event, a timer lets the loop look at other sockets first. */
		evtimer_add(session->resume, &(struct timeval){ 0 });
	} else {
		side_rest(&session->client);
		side_rest(&session->server);
	}
}

static void on_timer(int fd, short what, void *context)
{
	struct session *session = context;

	if (session->state != RELAYING) {
		session_free(session);
	} else if (session->client.output.size) {
		/* The server was not listened to meanwhile. */
		session->has_paused = false;
		set_timer(session, PAUSE_MS);
	} else {
		exchange_pause(&session->exchange, session->has_paused, &session->client.output);
		if (!session->has_paused && mask_stream_is_holding(&session->exchange.stream))
			set_timer(session, LONG_PAUSE_MS);
		session->has_paused = true;
		on_ready(-1, 0, session);
	}
}

void session_reported(struct tls *tls, uint64_t id)
{
	struct session *session;

	DL_SEARCH_SCALAR(tls->sessions, session, id, id);
	if (!session || session->state != REPORTING)
		return;
	session->state = PARTING;
	on_ready(-1, 0, session);
}

static int check_server_name(SSL *ssl, int *alert, void *unused)
{
	const char *given = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
	struct session *session = SSL_get_app_data(ssl);
	char name[NET_NAME_MAX + 1];

	session->misnamed = given && (!net_name_read(given, strlen(given), name) ||
				      strcmp(name, session->exchange.server.name) != 0);
	*alert = SSL_AD_ACCESS_DENIED;
	return session->misnamed ? SSL_TLSEXT_ERR_ALERT_FATAL : SSL_TLSEXT_ERR_OK;
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *size, const uint8_t *offered,
			   unsigned int offered_size, void *unused)
{
	return SSL_select_next_proto((uint8_t **)chosen, size, (const uint8_t *)HTTP_1_1,
				     strlen(HTTP_1_1), offered,
				     offered_size) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
		return NULL;
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_read_ahead(context, 1);
	return context;
}

bool sessions_init(struct tls *tls)
{
	tls->to_client = new_context(TLS_server_method());
	tls->to_server = new_context(TLS_client_method());
	if (!tls->to_client || !tls->to_server)
		return false;
	SSL_CTX_set_tlsext_servername_callback(tls->to_client, check_server_name);
	SSL_CTX_set_alpn_select_cb(tls->to_client, choose_protocol, NULL);
	SSL_CTX_set_verify(tls->to_server, SSL_VERIFY_PEER, NULL);
	return !SSL_CTX_set_alpn_protos(tls->to_server, (const uint8_t *)HTTP_1_1,
					strlen(HTTP_1_1));
}

/* CONTEXT is NULL for a side without TLS. */
static bool open_side(struct session *session, struct side *side, SSL_CTX *context)
{
	side->event = event_new(session->tls->loop, side->fd,
				EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, session);
	side->ssl = context ? SSL_new(context) : NULL;
	if (!side->event || event_add(side->event, NULL) || fd_set_nonblocking(side->fd))
		return false;
	return !context || (side->ssl && SSL_set_fd(side->ssl, side->fd) &&
			    SSL_set_app_data(side->ssl, session));
}

static bool open_server(struct session *session)
{
	const struct endpoint *server = &session->exchange.server;
	const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&server->address);
	SSL *ssl;

	if (!open_side(session, &session->server, session->tls->to_server))
		return false;
	ssl = session->server.ssl;
	SSL_set_connect_state(ssl);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (server->name[0])
		return SSL_set_tlsext_host_name(ssl, server->name) &&
		       SSL_set1_host(ssl, server->name);
	return X509_VERIFY_PARAM_set1_ip(
		SSL_get0_param(ssl), server->address.s6_addr + (is_v4 ? 12 : 0), is_v4 ? 4 : 16);
}

static bool open_client(struct session *session, bool plain)
{
	struct tls *tls = session->tls;

	if (plain)
		return open_side(session, &session->client, NULL);
	if (!tls->secrets || !open_side(session, &session->client, tls->to_client))
		return false;
	SSL_set_accept_state(session->client.ssl);
	return authority_certify(&tls->authority, session->client.ssl,
				 session->exchange.server.name);
}

void session_start(struct tls *tls, struct message *message)
{
	const char *target = field_text(message->json, "target") ?: "";
	struct session *session = message->fd_count == 2 ? malloc(sizeof(*session)) : NULL;
	struct exchange *exchange;

	if (!session)
		return;
	*session = (struct session){ tls,
				     ++tls->last_id,
				     field_number(message->json, "port"),
				     .client.fd = take_fd(&message->fds[0]),
				     .server.fd = take_fd(&message->fds[1]),
				     .exchange.masks = &tls->masks,
				     .timer = evtimer_new(tls->loop, on_timer, session),
				     .resume = evtimer_new(tls->loop, on_ready, session) };
	DL_APPEND(tls->sessions, session);
	exchange = &session->exchange;
	if (session->timer && session->resume &&
	    endpoint_read(&exchange->server, target, strlen(target), 0) &&
	    secrets_choose(tls->secrets, jsonc_get(message->json, "grants"), &exchange->server,
			   &exchange->swaps) &&
	    open_server(session) && open_client(session, field_flag(message->json, "plain")))
		set_timer(session, HANDSHAKE_TIMEOUT_MS);
	else
		session_free(session);
}
