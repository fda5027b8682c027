/* SPDX-License-Identifier: MIT */
/* Addresses as the rules have them, where IPv4 is ::ffff:a.b.c.d, and their other forms. */
#ifndef SBX_PROXY_ADDRESS_H
#define SBX_PROXY_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

#define ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + sizeof("[]:65535"))

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct in6_addr address_from_v4(const void *four_bytes);
/* Returns the size of OUT, which is AF_INET for an IPv4 address. */
socklen_t address_to_socket(const struct in6_addr *address, uint16_t port,
			    union socket_address *out);
/* False for other families than the two. PORT may be NULL. */
bool address_from_socket(const struct sockaddr *socket, struct in6_addr *address, uint16_t *port);

/* Reads "1.2.3.4", "::1" or "[::1]", and no shorter or octal form. */
bool address_parse(const char *text, size_t size, struct in6_addr *out);
/* Writes "1.2.3.4:80" or "[::1]:80", with no port if it is 0. Returns TEXT. */
const char *address_format(const struct in6_addr *address, uint16_t port,
			   char text[ADDRESS_TEXT_SIZE]);

#endif
