// SPDX-License-Identifier: MIT
#include "proxy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct in6_addr address_from_v4(const void *four_bytes)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };

	memcpy(address.s6_addr + 12, four_bytes, 4);
	return address;
}

socklen_t address_to_socket(const struct in6_addr *address, uint16_t port,
			    union socket_address *out)
{
	if (IN6_IS_ADDR_V4MAPPED(address)) {
		out->v4 = (struct sockaddr_in){ AF_INET, htons(port), { address->s6_addr32[3] } };
		return sizeof(out->v4);
	}
	out->v6 = (struct sockaddr_in6){ AF_INET6, htons(port), .sin6_addr = *address };
	return sizeof(out->v6);
}

bool address_from_socket(const struct sockaddr *socket, struct in6_addr *address, uint16_t *port)
{
	const struct sockaddr_in *v4 = (const void *)socket;
	const struct sockaddr_in6 *v6 = (const void *)socket;
	bool is_v4 = socket->sa_family == AF_INET;

	if (!is_v4 && socket->sa_family != AF_INET6)
		return false;
	*address = is_v4 ? address_from_v4(&v4->sin_addr) : v6->sin6_addr;
	if (port)
		*port = ntohs(is_v4 ? v4->sin_port : v6->sin6_port);
	return true;
}

bool address_parse(const char *text, size_t size, struct in6_addr *out)
{
	size_t brackets = size > 2 && text[0] == '[' && text[size - 1] == ']';
	char bare[INET6_ADDRSTRLEN];
	struct in_addr v4;

	size -= 2 * brackets;
	if (size >= sizeof(bare) || memchr(text + brackets, '\0', size))
		return false;
	memcpy(bare, text + brackets, size);
	bare[size] = '\0';
	if (brackets || inet_pton(AF_INET, bare, &v4) != 1)
		return inet_pton(AF_INET6, bare, out) == 1;
	*out = address_from_v4(&v4);
	return true;
}

const char *address_format(const struct in6_addr *address, uint16_t port,
			   char text[ADDRESS_TEXT_SIZE])
{
	bool v4 = IN6_IS_ADDR_V4MAPPED(address);
	char bare[INET6_ADDRSTRLEN];
	int size;

	inet_ntop(v4 ? AF_INET : AF_INET6, address->s6_addr + (v4 ? 12 : 0), bare, sizeof(bare));
	size = snprintf(text, ADDRESS_TEXT_SIZE, v4 ? "%s" : "[%s]", bare);
	if (port)
		snprintf(text + size, ADDRESS_TEXT_SIZE - size, ":%u", port);
	return text;
}
