// SPDX-License-Identifier: MIT
#include "proxy/lookup.h"

#include <ares.h>
#include <netdb.h>
#include <string.h>
#include <utlist.h>

#include "base/system.h"
#include "proxy/address.h"

/* A new client reads the system's files again, and asks from a new port. */
#define CLIENT_LIFE_US 5000000
#define QUERY_TIMEOUT_MS 2000
#define QUERY_TRIES 3

struct watch {
	struct event *event;
	struct watch *prev, *next;
};

struct client {
	struct event_base *events;
	ares_channel channel;
	struct event *timer;
	struct watch *watches;
	uint64_t made_us;
	size_t users;
};

struct lookups {
	struct event_base *events;
	struct in6_addr server;
	uint16_t server_port;
	/* Only names of one label are searched for in other domains, and by the second. */
	struct client *clients[2];
	size_t pending;
};

/* Lives until both its caller and c-ares are done with it. */
struct lookup {
	struct lookups *lookups;
	struct client *client; /* while c-ares works on it */
	struct event *finish;  /* while the caller waits */
	lookup_callback *done;
	void *context;
	struct lookup_result result;
};

static void client_free(struct client *client)
{
	if (client->channel)
		ares_destroy(client->channel);
	if (client->timer)
		event_free(client->timer);
	free(client);
}

/* An unused client is freed by its timer, since c-ares may be on the stack. */
static void client_schedule(struct client *client)
{
	struct timeval left = { 0 };

	if (!client->users || ares_timeout(client->channel, NULL, &left))
		evtimer_add(client->timer, &left);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;

	if (!client->users) {
		client_free(client);
		return;
	}
	ares_process_fd(client->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
			what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	client_schedule(client);
}

/* A socket that cannot be watched leaves its queries to time out. */
static void on_interest(void *context, ares_socket_t fd, int readable, int writable)
{
	const short what = (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0);
	struct client *client = context;
	struct watch *watch, *next;

	DL_FOREACH_SAFE(client->watches, watch, next) {
		if (event_get_fd(watch->event) != fd)
			continue;
		DL_DELETE(client->watches, watch);
		event_free(watch->event);
		free(watch);
	}
	watch = what ? calloc(1, sizeof(*watch)) : NULL;
	if (watch)
		watch->event = event_new(client->events, fd, what | EV_PERSIST, on_event, client);
	if (!watch || !watch->event) {
		free(watch);
		return;
	}
	event_add(watch->event, NULL);
	DL_APPEND(client->watches, watch);
}

static bool configure(const struct lookups *lookups, struct client *client, bool search)
{
	struct ares_options options = { .timeout = QUERY_TIMEOUT_MS,
					.tries = QUERY_TRIES,
					.lookups = lookups->server_port ? "b" : "fb",
					.sock_state_cb = on_interest,
					.sock_state_cb_data = client };
	int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB;
	char server[ADDRESS_TEXT_SIZE];

	/* Older versions heed only the empty list of domains, and newer ones only the flag. */
	if (!search || lookups->server_port) {
		options.flags = ARES_FLAG_NOSEARCH;
		given |= ARES_OPT_FLAGS | ARES_OPT_DOMAINS;
	}
	if (ares_init_options(&client->channel, &options, given))
		return false;
	address_format(&lookups->server, lookups->server_port, server);
	return !lookups->server_port || !ares_set_servers_ports_csv(client->channel, server);
}

static void client_put(struct client *client)
{
	if (client && !--client->users)
		client_schedule(client);
}

static struct client *client_get(struct lookups *lookups, bool search)
{
	struct client **current = &lookups->clients[search], *fresh;
	uint64_t now = clock_now_us();

	if (*current && now - (*current)->made_us < CLIENT_LIFE_US)
		return *current;
	fresh = malloc(sizeof(*fresh));
	if (!fresh)
		return *current;
	*fresh = (struct client){ lookups->events, .made_us = now, .users = 1,
				  .timer = evtimer_new(lookups->events, on_event, fresh) };
	if (fresh->timer && configure(lookups, fresh, search)) {
		client_put(*current);
		*current = fresh;
	} else {
		client_free(fresh);
	}
	return *current;
}

struct lookups *lookups_new(struct event_base *events, const struct settings *settings)
{
	struct lookups *lookups = malloc(sizeof(*lookups));

	if (lookups)
		*lookups = (struct lookups){ events, settings->resolver, settings->resolver_port };
	return lookups;
}

static void release(struct lookup *lookup)
{
	if (lookup->client || lookup->finish)
		return;
	lookup->lookups->pending--;
	free(lookup);
}

void lookup_cancel(struct lookup *lookup)
{
	if (!lookup)
		return;
	event_free(take_ptr(&lookup->finish));
	release(lookup);
}

static void on_finish(evutil_socket_t fd, short what, void *context)
{
	struct lookup *lookup = context;
	struct lookup_result result = lookup->result;
	lookup_callback *done = lookup->done;

	context = lookup->context;
	lookup_cancel(lookup);
	if (!result.count && !result.error)
		result = (struct lookup_result){ .error = -ETIMEDOUT,
						 .failure = "the resolver did not answer" };
	done(&result, context);
}

static void collect(struct lookup_result *result, const struct ares_addrinfo_node *list, int family)
{
	for (; list && result->count < LOOKUP_ADDRESSES_MAX; list = list->ai_next)
		if (list->ai_family == family)
			address_from_socket(list->ai_addr, &result->addresses[result->count++],
					    NULL);
}

static void on_answer(void *context, int code, int timeouts, struct ares_addrinfo *found)
{
	const struct ares_addrinfo_node *list = found ? found->nodes : NULL;
	bool absent = !code || code == ARES_ENOTFOUND || code == ARES_ENODATA;
	struct lookup *lookup = context;
	struct lookup_result *result = &lookup->result;

	collect(result, list, AF_INET);
	collect(result, list, AF_INET6);
	if (found)
		ares_freeaddrinfo(found);
	if (!result->count && code != ARES_ETIMEOUT) {
		result->error = absent ? -ENOENT : -EIO;
		result->failure = absent ? "no such name" : "the resolver gave no address";
	}
	client_put(take_ptr(&lookup->client));
	if (lookup->finish)
		event_active(lookup->finish, EV_TIMEOUT, 0);
	else
		release(lookup);
}

static bool answer_at_once(struct lookup_result *result, const char *host)
{
	if (address_parse(host, strlen(host), result->addresses)) {
		result->count = 1;
	} else if (!strcmp(host, "localhost")) {
		result->addresses[result->count++] = address_from_v4((uint8_t[]){ 127, 0, 0, 1 });
		result->addresses[result->count++] = in6addr_loopback;
	}
	return result->count;
}

struct lookup *lookup_start(struct lookups *lookups, const char *host, lookup_callback *done,
			    void *context)
{
	const struct ares_addrinfo_hints hints = { ARES_AI_NOSORT, AF_UNSPEC, SOCK_STREAM };
	struct client *client;
	struct timeval timeout = clock_interval(LOOKUP_TIMEOUT_MS);
	struct lookup *lookup =
		lookups->pending < LOOKUP_PENDING_MAX ? malloc(sizeof(*lookup)) : NULL;

	if (!lookup)
		return NULL;
	lookups->pending++;
	*lookup = (struct lookup){ lookups, NULL, evtimer_new(lookups->events, on_finish, lookup),
				   done, context };
	if (!lookup->finish) {
		release(lookup);
		return NULL;
	}
	if (answer_at_once(&lookup->result, host)) {
		event_active(lookup->finish, EV_TIMEOUT, 0);
		return lookup;
	}
	if (!evtimer_add(lookup->finish, &timeout))
		lookup->client = client_get(lookups, !strchr(host, '.'));
	if (!lookup->client) {
		lookup_cancel(lookup);
		return NULL;
	}
	client = lookup->client;
	client->users++;
	ares_getaddrinfo(client->channel, host, NULL, &hints, on_answer, lookup);
	client_schedule(client);
	return lookup;
}
