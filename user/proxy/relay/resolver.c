// SPDX-License-Identifier: MIT
#include "proxy/relay/resolver.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/system.h"
#include "proxy/parse/cursor.h"

#define RESOLVERS_FILE_MAX (64 * 1024)
#define LENGTH_SIZE 2

struct answer {
	uint8_t bytes[DNS_ANSWER_MAX];
	size_t size; /* 0 if there is none */
	struct dns_query query;
	struct ruling ruling; /* good only until the rules change */
};

/* An answer on its way back over UDP. */
struct datagram {
	int fd;
	struct answer answer;
	union socket_address client;
	socklen_t client_size;
	/* The address that was asked, which the answer must come from. */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	size_t control_size;
};

/* Sets ADDRESS if the code is DNS_NO_ERROR and the query asks for one. */
static enum dns_code judge(struct proxy *proxy, struct answer *answer, struct in6_addr *address)
{
	const struct dns_query *query = &answer->query;

	if (!strcmp(query->name, "localhost")) {
		*address = localhost_addresses[query->type == DNS_TYPE_AAAA];
		return DNS_NO_ERROR;
	}
	if (!query->name[0] || net_name_matches("*.in-addr.arpa", query->name) ||
	    net_name_matches("*.ip6.arpa", query->name))
		return DNS_NO_SUCH_NAME;
	answer->ruling = query->is_host_name ? reach_name(&proxy->reach, query->name, 0)
					     : (struct ruling){ false, true, REACH_NO_GRANT };
	/* The question comes with the connection, which has a port. */
	if (query->is_host_name && reach_may_ask(&proxy->reach, answer->ruling))
		answer->ruling = (struct ruling){ .allowed = true };
	if (answer->ruling.reported)
		answer->ruling.reported =
			!dns_dedup_covers(&proxy->dns_dedup, &proxy->reach, query, clock_now_us());
	if (!answer->ruling.allowed)
		return DNS_NO_SUCH_NAME;
	if (query->type == DNS_TYPE_A && !fake_ip_assign(&proxy->fake_ips, query->name, address))
		return DNS_SERVER_FAILURE;
	return DNS_NO_ERROR;
}

static void answer_query(struct proxy *proxy, const void *data, size_t size, struct answer *answer)
{
	struct in6_addr address = IN6ADDR_ANY_INIT;
	int code;

	*answer = (struct answer){ 0 };
	code = dns_read_query(data, size, &answer->query);
	if (code == DNS_NO_ERROR)
		code = judge(proxy, answer, &address);
	if (code >= 0)
		answer->size = dns_write_answer(&answer->query, code,
						IN6_IS_ADDR_UNSPECIFIED(&address) ? NULL : &address,
						answer->bytes);
}

static struct msghdr describe(struct datagram *datagram, struct iovec *content)
{
	return (struct msghdr){
		.msg_name = &datagram->client,
		.msg_namelen = datagram->client_size,
		.msg_iov = content,
		.msg_iovlen = 1,
		.msg_control = datagram->control,
		.msg_controllen = datagram->control_size,
	};
}

/* Takes the datagram. A client asks again for what does not arrive. */
static void send_datagram(void *owner, int fd)
{
	auto_free struct datagram *datagram = owner;
	struct iovec content = { datagram->answer.bytes, datagram->answer.size };
	const struct msghdr message = describe(datagram, &content);

	close_fd(&fd);
	if (content.iov_len)
		sendmsg(datagram->fd, &message, MSG_DONTWAIT);
}

static void on_datagram(int fd, short what, void *context)
{
	struct datagram got = { fd, .client_size = sizeof(got.client),
				.control_size = sizeof(got.control) };
	uint8_t query[DNS_QUERY_MAX];
	struct iovec content = { query, sizeof(query) };
	struct msghdr message = describe(&got, &content);
	const ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
	struct datagram *datagram = size < 0 ? NULL : malloc(sizeof(*datagram));
	struct proxy *proxy = context;
	struct in6_addr source;
	uint16_t port = 0;

	if (!datagram)
		return;
	worker_rpc_mark_used(&proxy->worker);
	got.client_size = message.msg_namelen;
	got.control_size = message.msg_controllen;
	address_from_socket(&got.client.any, &source, &port);
	answer_query(proxy, query, size, &got.answer);
	*datagram = got;
	if (!got.answer.ruling.reported ||
	    !worker_rpc_report(&proxy->worker, got.answer.query.name, got.answer.ruling, "udp",
			       port, send_datagram, datagram))
		send_datagram(datagram, -1);
}

static void read_query(struct connection *connection);

/* Also goes on after each query, whose answer it sends. */
void resolver_serve_stream(struct connection *connection)
{
	struct buffer *answer = &connection->withheld;

	buffer_add(&connection->up.output, answer->data, answer->size);
	buffer_done(answer);
	connection_set_timer(connection, HANDSHAKE_TIMEOUT_MS, connection_close);
	flow_run(&connection->up, connection->client, connection->client, read_query);
}

static void read_query(struct connection *connection)
{
	struct buffer *input = &connection->up.input;
	struct cursor rest = { (const uint8_t *)input->data, input->size };
	const size_t size = cursor_number(&rest, LENGTH_SIZE);
	struct answer answer = { 0 };

	if (size <= DNS_QUERY_MAX) {
		if (rest.overrun || rest.left < size)
			return;
		answer_query(connection->proxy, rest.at, size, &answer);
	}
	if (!answer.size) {
		connection_reset(connection);
		return;
	}
	buffer_consume(input, LENGTH_SIZE + size);
	buffer_add(&connection->withheld, &(uint16_t){ htons(answer.size) }, LENGTH_SIZE);
	buffer_add(&connection->withheld, answer.bytes, answer.size);
	flow_hold(&connection->up);
	if (answer.ruling.reported)
		connection_report(connection, answer.query.name, answer.ruling,
				  resolver_serve_stream);
	else
		resolver_serve_stream(connection);
}

/* An IPv6 socket gives IPv4 addresses in mapped form. FREEBIND lets it answer from any address. */
static int ask_for_destinations(int fd)
{
	const int on = 1;
	int family;

	if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) }) ||
	    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)))
		return -errno;
	if (family == AF_INET6 ? setsockopt(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on))
			       : setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &on, sizeof(on)))
		return -errno;
	return 0;
}

int resolver_open(struct proxy *proxy, struct sbx_error *err)
{
	auto_buffer struct buffer settings = { 0 };
	int ret = ask_for_destinations(proxy->resolver_fd);
	struct event *event;

	if (ret)
		return error_system(err, ret, "cannot use the sandbox's resolver socket");
	event = event_new(proxy->loop, proxy->resolver_fd, EV_READ | EV_PERSIST, on_datagram,
			  proxy);
	if (!event || event_add(event, NULL))
		return error_memory(err);
	/* Without it there are only more reports. */
	if (!file_read(AT_FDCWD, LOOKUP_RESOLVERS_FILE, RESOLVERS_FILE_MAX, &settings) &&
	    settings.data)
		dns_dedup_read_domains(&proxy->dns_dedup, settings.data);
	return 0;
}
