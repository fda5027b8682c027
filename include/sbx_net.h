/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The addresses of a private network that has a proxy. Numbers are in host order. */
#ifndef SBX_NET_H
#define SBX_NET_H

/*
 * The resolver answers with fake addresses from 28.0.0.0/15. Clients that guard against forged
 * requests refuse every reserved block, and this one is public but has no public host.
 */
#define SBX_FAKE_IP_NETWORK 0x1c000000U
#define SBX_FAKE_IP_BITS 15

/* What the proxy environment variables point to. This port speaks HTTP and SOCKS5. */
#define SBX_PROXY_ADDRESS 0xc6120001U
#define SBX_PROXY_PORT 3128
#define SBX_PROXY_HOST "198.18.0.1"
#define SBX_PROXY_AUTHORITY SBX_PROXY_HOST ":3128"

/* The resolver answers on this port of every address. */
#define SBX_RESOLVER_PORT 53

/* The proxy judges both blocks of that size: the fake addresses, and the one around its own. */
#define SBX_IS_FOR_PROXY(address)                                           \
	(!(((address) ^ SBX_FAKE_IP_NETWORK) >> (32 - SBX_FAKE_IP_BITS)) || \
	 !(((address) ^ SBX_PROXY_ADDRESS) >> (32 - SBX_FAKE_IP_BITS)))

#endif
