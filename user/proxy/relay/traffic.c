// SPDX-License-Identifier: MIT
#include "proxy/relay/traffic.h"

#include <string.h>
#include <utlist.h>

#include "base/system.h"
#include "proxy/relay/connection.h"

/* Past this, destinations are counted together. */
#define DESTINATIONS_MAX 1024
#define OTHERS "(others)"
/* Long enough for a short command to leave one record for each destination. */
#define NEWS_DELAY_MS 500
#define INTERVAL_MS 60000

struct traffic {
	char target[ENDPOINT_TEXT_SIZE];
	uint64_t connections, sent, received;
	struct traffic *next;
};

static void report(struct proxy *proxy)
{
	const struct timeval interval = clock_interval(INTERVAL_MS);
	auto_json struct json_object *list = json_object_new_array();
	struct json_object *message;
	struct traffic *traffic;

	LL_FOREACH(proxy->traffic.destinations, traffic) {
		struct json_object *item;

		if (!list || !(traffic->connections || traffic->sent || traffic->received))
			continue;
		item = json_object_new_object();
		field_set_text(item, "target", traffic->target);
		field_set_number(item, "connections", traffic->connections);
		field_set_number(item, "sent", traffic->sent);
		field_set_number(item, "received", traffic->received);
		json_object_array_add(list, item);
		traffic->connections = traffic->sent = traffic->received = 0;
	}
	proxy->traffic.has_news = false;
	if (proxy->traffic.timer)
		evtimer_add(proxy->traffic.timer, &interval);
	if (!list || !json_object_array_length(list))
		return;
	message = message_new("connected");
	field_set(message, "list", take_ptr(&list));
	channel_send(proxy->worker.channel, message);
}

static void on_timer(int fd, short what, void *proxy)
{
	report(proxy);
}

static struct traffic *find(const struct traffic_log *log, const char *target)
{
	struct traffic *traffic = log->destinations;

	while (traffic && strcmp(traffic->target, target) != 0)
		traffic = traffic->next;
	return traffic;
}

static struct traffic *add(struct proxy *proxy, const char *target)
{
	const struct timeval delay = clock_interval(NEWS_DELAY_MS);
	struct traffic *traffic = calloc(1, sizeof(*traffic));
	struct traffic_log *log = &proxy->traffic;

	if (!traffic)
		return NULL;
	snprintf(traffic->target, sizeof(traffic->target), "%s", target);
	LL_APPEND(log->destinations, traffic);
	log->count++;
	log->timer = log->timer ?: evtimer_new(proxy->loop, on_timer, proxy);
	if (log->timer && !log->has_news)
		evtimer_add(log->timer, &delay);
	log->has_news = true;
	return traffic;
}

void traffic_begin(struct connection *connection)
{
	struct proxy *proxy = connection->proxy;
	char text[ENDPOINT_TEXT_SIZE];
	struct traffic *traffic = find(&proxy->traffic, endpoint_format(&connection->target, text));

	if (!traffic && proxy->traffic.count >= DESTINATIONS_MAX)
		traffic = find(&proxy->traffic, OTHERS) ?: add(proxy, OTHERS);
	traffic = traffic ?: add(proxy, text);
	if (!traffic)
		return;
	traffic->connections++;
	connection->up.total = &traffic->sent;
	connection->down.total = &traffic->received;
}

void traffic_flush(struct proxy *proxy, const struct message *request)
{
	report(proxy);
	channel_send(proxy->worker.channel, message_reply(request->json, "flushed"));
}
