// SPDX-License-Identifier: MIT
/*
 * libevent_core refers to these, though no statically linked program of sbx looks up a name. The C
 * library's own would bring in the loader for the modules of nsswitch.conf.
 */
#include <netdb.h>
#include <stddef.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		struct addrinfo **found)
{
	return EAI_FAIL;
}

void freeaddrinfo(struct addrinfo *found)
{
}

struct protoent *getprotobynumber(int number)
{
	return NULL;
}

struct servent *getservbyname(const char *name, const char *protocol)
{
	return NULL;
}
