// SPDX-License-Identifier: MIT
#include "proxy/lookup.h"

#include <event2/dns.h>
#include <string.h>

#include "base/system.h"
#include "proxy/address.h"

/* A new client reads the system's files again, and asks from a new port. */
#define CLIENT_LIFE_US 5000000
/* evdns still uses its base in callbacks that it has queued for itself. */
#define CLIENT_LINGER_MS 1000

struct client {
	struct evdns_base *dns;
	uint64_t made_us;
	size_t users;
};

struct lookups {
	struct event_base *events;
	struct in6_addr server;
	uint16_t server_port;
	/* evdns searches for all names or none, so the second is for names of one label. */
	struct client *clients[2];
	size_t pending;
};

/* Lives until both its caller and evdns are done with it. */
struct lookup {
	struct lookups *lookups;
	struct client *client; /* while evdns works on it */
	struct event *finish;  /* while the caller waits */
	lookup_callback *done;
	void *context;
	struct lookup_result result;
};

static void client_free(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;

	evdns_base_free(client->dns, 0);
	free(client);
}

static void client_put(struct lookups *lookups, struct client *client)
{
	struct timeval linger = clock_interval(CLIENT_LINGER_MS);

	if (client && !--client->users)
		event_base_once(lookups->events, -1, EV_TIMEOUT, client_free, client, &linger);
}

/* Returns false if the settings could not be read, which leaves those of a bare system. */
static bool configure(const struct lookups *lookups, struct evdns_base *dns, bool search)
{
	union socket_address server;
	socklen_t size = address_to_socket(&lookups->server, lookups->server_port, &server);

	/* Some home routers answer in lower case, which evdns would take for a forgery. */
	evdns_base_set_option(dns, "randomize-case", "0");
	evdns_base_set_option(dns, "timeout", "2");
	if (lookups->server_port)
		return !evdns_base_nameserver_sockaddr_add(dns, &server.any, size, 0);
	return !evdns_base_resolv_conf_parse(dns,
					     DNS_OPTION_NAMESERVERS | DNS_OPTION_HOSTSFILE |
						     (search ? DNS_OPTION_SEARCH : 0),
					     LOOKUP_RESOLVERS_FILE);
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
	*fresh = (struct client){ evdns_base_new(lookups->events, 0), now, 1 };
	if (!fresh->dns) {
		free(fresh);
	} else if ((configure(lookups, fresh->dns, search) || !*current) &&
		   evdns_base_count_nameservers(fresh->dns)) {
		client_put(lookups, *current);
		*current = fresh;
	} else {
		client_free(-1, 0, fresh);
	}
	return *current;
}

static void ignore_log(int is_warning, const char *text)
{
}

struct lookups *lookups_new(struct event_base *events, const struct settings *settings)
{
	struct lookups *lookups = malloc(sizeof(*lookups));

	evdns_set_log_fn(ignore_log);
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

static void collect(struct lookup_result *result, const struct evutil_addrinfo *list, int family)
{
	for (; list && result->count < LOOKUP_ADDRESSES_MAX; list = list->ai_next)
		if (list->ai_family == family)
			address_from_socket(list->ai_addr, &result->addresses[result->count++],
					    NULL);
}

static void on_answer(int code, struct evutil_addrinfo *list, void *context)
{
	bool absent = !code || code == EVUTIL_EAI_NONAME || code == EVUTIL_EAI_NODATA;
	struct lookup *lookup = context;
	struct lookup_result *result = &lookup->result;

	collect(result, list, AF_INET);
	collect(result, list, AF_INET6);
	if (list)
		evutil_freeaddrinfo(list);
	if (!result->count) {
		result->error = absent ? -ENOENT : -EIO;
		result->failure = absent ? "no such name" : "the resolver gave no address";
	}
	client_put(lookup->lookups, take_ptr(&lookup->client));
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
	const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM };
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
	lookup->client->users++;
	evdns_getaddrinfo(lookup->client->dns, host, NULL, &hints, on_answer, lookup);
	return lookup;
}
