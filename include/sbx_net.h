/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The addresses of a private network that has a proxy. Numbers are in host order. */
#ifndef SBX_NET_H
#define SBX_NET_H

/*
 * The resolver answers with fake addresses from 198.18.0.0/15, which no real host has (RFC 2544).
 */
#define SBX_FAKE_IP_NETWORK 0xc6120000U
#define SBX_FAKE_IP_BITS 15

/* What the proxy environment variables point to. This port speaks HTTP and SOCKS5. */
#define SBX_PROXY_ADDRESS (SBX_FAKE_IP_NETWORK + 1)
#define SBX_PROXY_PORT 3128
#define SBX_PROXY_AUTHORITY "198.18.0.1:3128"

/* The resolver answers on this port of every address. */
#define SBX_RESOLVER_PORT 53

#endif
