// SPDX-License-Identifier: MIT
/* Whether a hop is allowed, and at which addresses. */
#include <string.h>

#include "base/system.h"
#include "protocol/spec.h"
#include "proxy/address.h"
#include "proxy/fetch/fetch.h"

#define NO_ROUTE "no grant: net.http"
#define AMBIGUOUS_PATH "net.http: the path is ambiguous"
#define OVERRIDE "net.http: a header overrides the method, host or path"
#define REPORT_TIMEOUT_MS 5000

/* What net.http says of a request. */
struct routing {
	bool granted;
	bool opens_address;
	const char *lack; /* in place of REACH_NO_GRANT */
};

int rules_read(struct fetch *fetch, int memfd)
{
	auto_buffer struct buffer text = { 0 };
	int ret = bulk_read(memfd, SPEC_NETWORK_MAX, &text, fetch->err);
	struct json_object *list;
	size_t count;

	if (ret)
		return ret;
	fetch->rules = json_tokener_parse(text.data);
	list = field_get(fetch->rules, "http", json_type_array);
	count = list ? json_object_array_length(list) : 0;
	fetch->grants = calloc(count + 1, sizeof(*fetch->grants));
	if (!fetch->grants)
		return error_memory(fetch->err);
	ret = reach_read(&fetch->reach, fetch->rules, fetch->err);
	ret = ret ?: settings_take_callers(&fetch->settings, fetch->rules, fetch->err);
	while (!ret && fetch->grant_count < count) {
		struct json_object *item = json_object_array_get_idx(list, fetch->grant_count);
		struct grant *grant = &fetch->grants[fetch->grant_count++];

		grant->header = field_text(item, "header");
		grant->prefix = field_text(item, "prefix") ?: "";
		grant->source = field_text(item, "secret");
		ret = route_parse(field_text(item, "route") ?: "", grant->header, &grant->route,
				  fetch->err);
	}
	return ret;
}

void rules_done(struct fetch *fetch)
{
	for (size_t i = 0; i < fetch->grant_count; i++) {
		route_done(&fetch->grants[i].route);
		free(fetch->grants[i].secret);
	}
	free(fetch->grants);
	free(fetch->settings.no_proxy);
	masks_done(&fetch->masks);
	reach_done(&fetch->reach);
	json_object_put(fetch->rules);
}

static bool overrides_route(const struct request *request)
{
	for (const char **header = request->headers; *header; header++)
		if (header_overrides_route(*header, strcspn(*header, ":")))
			return true;
	return false;
}

static const char *why_no_route(const struct request *request)
{
	if (request->url.ambiguity)
		return AMBIGUOUS_PATH;
	return overrides_route(request) ? OVERRIDE : NO_ROUTE;
}

bool grant_covers(const struct grant *grant, const struct request *request)
{
	return route_matches(&grant->route, request->method, &request->url) &&
	       !overrides_route(request);
}

static struct routing consult_routes(const struct fetch *fetch, const struct request *request)
{
	struct routing routing = { 0 };

	for (const struct grant *grant = fetch->grants; grant < fetch->grants + fetch->grant_count;
	     grant++) {
		if (grant_covers(grant, request)) {
			routing.granted = true;
			routing.opens_address |= route_names_address(&grant->route);
		} else if (!routing.lack && route_has_host(&grant->route, &request->url)) {
			routing.lack = why_no_route(request);
		}
	}
	return routing;
}

static bool lacks_grant(struct ruling ruling)
{
	return ruling.reported && !strcmp(ruling.rule, REACH_NO_GRANT);
}

/* Reports what has to be, before the client hears of it, and fails unless it is allowed. */
static int conclude(struct fetch *fetch, const struct request *request, struct ruling ruling)
{
	auto_message struct message reply = { 0 };
	const struct url *url = &request->url;
	char target[AUTHORITY_SIZE];
	struct json_object *report;
	int ret;

	if (ruling.allowed && !ruling.reported)
		return 0;
	report = message_new("refused");
	field_set_text(report, "target", url_authority(url, target));
	field_set_text(report, "rule", ruling.rule);
	field_set_flag(report, "allowed", ruling.allowed);
	/* A lost report never changes a verdict. */
	if (!wire_send(fetch->agent.fd, report, NULL, 0, NULL))
		wire_receive(&fetch->agent, REPORT_TIMEOUT_MS, &reply, NULL);
	if (ruling.allowed)
		return 0;
	ret = error_set(fetch->err, SBX_ERR_POLICY_DENIED, "denied %s %s://%s%.300s (%s)",
			request->method, url->tls ? "https" : "http", target, url->path,
			ruling.rule);
	if (!strcmp(ruling.rule, AMBIGUOUS_PATH))
		error_hint(fetch->err, "no route matches a path with %s", url->ambiguity);
	return ret;
}

struct wait {
	struct lookup_result *result;
	bool answered;
	short interruption;
};

static void on_answer(const struct lookup_result *result, void *context)
{
	struct wait *wait = context;

	*wait->result = *result;
	wait->answered = true;
}

static void on_interruption(evutil_socket_t fd, short what, void *context)
{
	((struct wait *)context)->interruption = what;
}

DEFINE_CLEANUP(struct event *, event_free)

/* A name without an address is a result. */
static int resolve(struct fetch *fetch, const char *host, struct lookup_result *result)
{
	struct timeval left = clock_interval(fetch_time_left_ms(fetch));
	struct wait wait = { result };
	auto_cleanup(event_free_ptr) struct event *watch =
		event_new(fetch->events, fetch->client.fd, EV_READ, on_interruption, &wait);
	struct lookup *lookup = watch && !event_add(watch, &left)
					? lookup_start(fetch->lookups, host, on_answer, &wait)
					: NULL;

	if (!lookup)
		return error_set(fetch->err, SBX_ERR_IO, "cannot ask a resolver for %s", host);
	while (!wait.answered && !wait.interruption && !event_base_loop(fetch->events, EVLOOP_ONCE))
		;
	if (wait.answered)
		return 0;
	lookup_cancel(lookup);
	return error_set(fetch->err, wait.interruption & EV_TIMEOUT ? SBX_ERR_TIMEOUT : SBX_ERR_IO,
			 "timed out resolving %s", host);
}

static int need_address(struct fetch *fetch, const char *host, const struct lookup_result *result)
{
	if (result->count)
		return 0;
	return error_set(fetch->err, result->error == -ETIMEDOUT ? SBX_ERR_TIMEOUT : SBX_ERR_IO,
			 "cannot resolve %s: %s", host, result->failure);
}

/* The rules have "localhost" as its addresses. */
static bool is_named(const struct url *url)
{
	return url->name[0] && strcmp(url->name, "localhost") != 0;
}

static struct ruling judge_address(const struct reach *reach, const struct url *url,
				   const struct routing *routing, const struct in6_addr *address)
{
	const char *denied = reach_denial(reach, address, url->port);
	struct ruling ruling;

	if (routing->opens_address)
		return (struct ruling){ !denied || reach->audit, denied, denied };
	if (routing->granted || is_named(url))
		return reach_resolved(reach, address, url->port);
	ruling = reach_address(reach, address, url->port);
	if (ruling.reported && !denied && routing->lack)
		ruling.rule = routing->lack;
	return ruling;
}

/*
 * Keeps the addresses that are allowed. An upstream picks an address itself, so it gets a name only
 * if all are; and it cannot reach those that are not public, which are dialled from here.
 */
static int choose_addresses(struct fetch *fetch, const struct request *request,
			    const struct routing *routing, const struct lookup_result *found,
			    struct passage *passage)
{
	struct ruling refusal = { true }, notice = { true };
	struct lookup_result *dial = &passage->dial;

	for (const struct in6_addr *at = found->addresses; at < found->addresses + found->count;
	     at++) {
		struct ruling ruling = judge_address(&fetch->reach, &request->url, routing, at);

		if (!ruling.allowed && refusal.allowed)
			refusal = ruling;
		if (ruling.allowed && ruling.reported)
			notice = ruling;
		if (ruling.allowed && (!passage->upstream || reach_special(at)))
			dial->addresses[dial->count++] = *at;
	}
	if (dial->count)
		passage->upstream = NULL;
	return conclude(fetch, request, dial->count || refusal.allowed ? notice : refusal);
}

static int judge_name(struct fetch *fetch, const struct request *request,
		      const struct routing *routing)
{
	struct ruling ruling = reach_name(&fetch->reach, request->url.name, request->url.port);

	if (lacks_grant(ruling) && routing->granted)
		return 0;
	if (lacks_grant(ruling) && routing->lack)
		ruling.rule = routing->lack;
	return conclude(fetch, request, ruling);
}

int judge_request(struct fetch *fetch, const struct request *request, struct passage *passage)
{
	const struct routing routing = consult_routes(fetch, request);
	const struct url *url = &request->url;
	struct lookup_result found = { { url->address }, 1 };
	int ret = is_named(url) ? judge_name(fetch, request, &routing) : 0;
	struct endpoint target = { "", url->address, url->port };
	const char *upstream;

	memcpy(target.name, url->name, sizeof(target.name));
	passage->upstream = settings_upstream(&fetch->settings, &target, !url->tls);
	if (!ret && url->name[0])
		ret = resolve(fetch, url->name, &found);
	/* Behind an upstream, the local resolver often knows no outside names. */
	if (!ret && !passage->upstream)
		ret = need_address(fetch, url->name, &found);
	ret = ret ?: choose_addresses(fetch, request, &routing, &found, passage);
	if (ret || !passage->upstream)
		return ret;
	upstream = passage->upstream->host;
	ret = resolve(fetch, upstream, &passage->dial)
		      ?: need_address(fetch, upstream, &passage->dial);
	if (ret)
		error_prefix(fetch->err, "the upstream proxy");
	return ret;
}
