// SPDX-License-Identifier: MIT
/*
 * The nftables rules of a private network. Unlike a listener for each port, they cover any port
 * and leave all of them free for the sandbox's own servers. In nft's words:
 *
 *   chain arriving  meta l4proto != tcp accept
 *                   tcp flags & (syn|ack) != syn accept
 *                   ip daddr 127.0.0.0/8 goto loopback; ip6 daddr ::1 goto loopback
 *                   tproxy to :PORT
 *   chain loopback  socket transparent 0 accept
 *                   tcp dport FIRST-LAST tproxy to :PORT accept, for 53 and each STEP_FORWARD
 */
#include "pool/process/divert.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stddef.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include <sbx_net.h>

#include "pool/process/netlink.h"

#define TABLE "sbx"
#define ARRIVING "arriving"
#define LOOPBACK "loopback"

struct rule {
	struct nlmsghdr *request;
	struct nlattr *list;
};

struct expression {
	struct nlattr *element;
	struct nlattr *data;
};

static void put_number(struct nlmsghdr *request, uint16_t type, uint32_t number)
{
	mnl_attr_put_u32(request, type, htonl(number));
}

static void put_value(struct nlmsghdr *request, uint16_t type, const void *value, size_t size)
{
	struct nlattr *nest = mnl_attr_nest_start(request, type);

	mnl_attr_put(request, NFTA_DATA_VALUE, size, value);
	mnl_attr_nest_end(request, nest);
}

static struct nlmsghdr *create(struct batch *batch, enum nf_tables_msg_types type)
{
	const struct nfgenmsg head = { NFPROTO_INET, NFNETLINK_V0 };
	struct nlmsghdr *request = batch_add(batch, NFNL_SUBSYS_NFTABLES << 8 | type,
					     NLM_F_CREATE | NLM_F_APPEND, &head, sizeof(head));

	/* Tables, chains and rules all name their table in this attribute. */
	mnl_attr_put_strz(request, NFTA_TABLE_NAME, TABLE);
	return request;
}

static void add_chains(struct batch *batch)
{
	struct nlmsghdr *request = create(batch, NFT_MSG_NEWCHAIN);
	struct nlattr *hook;

	mnl_attr_put_strz(request, NFTA_CHAIN_NAME, ARRIVING);
	hook = mnl_attr_nest_start(request, NFTA_CHAIN_HOOK);
	put_number(request, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
	put_number(request, NFTA_HOOK_PRIORITY, 0);
	mnl_attr_nest_end(request, hook);
	mnl_attr_put_strz(create(batch, NFT_MSG_NEWCHAIN), NFTA_CHAIN_NAME, LOOPBACK);
}

static struct rule rule_begin(struct batch *batch, const char *chain)
{
	struct nlmsghdr *request = create(batch, NFT_MSG_NEWRULE);

	mnl_attr_put_strz(request, NFTA_RULE_CHAIN, chain);
	return (struct rule){ request, mnl_attr_nest_start(request, NFTA_RULE_EXPRESSIONS) };
}

static struct expression expression_begin(struct rule rule, const char *name)
{
	struct nlattr *element = mnl_attr_nest_start(rule.request, NFTA_LIST_ELEM);

	mnl_attr_put_strz(rule.request, NFTA_EXPR_NAME, name);
	return (struct expression){ element, mnl_attr_nest_start(rule.request, NFTA_EXPR_DATA) };
}

static void expression_end(struct rule rule, struct expression expression)
{
	mnl_attr_nest_end(rule.request, expression.data);
	mnl_attr_nest_end(rule.request, expression.element);
	mnl_attr_nest_end(rule.request, rule.list);
}

/* NUMBERS are pairs of an attribute and its value, and end in 0. */
static void add_plain(struct rule rule, const char *name, const uint32_t *numbers)
{
	struct expression expression = expression_begin(rule, name);

	for (; *numbers; numbers += 2)
		put_number(rule.request, numbers[0], numbers[1]);
	expression_end(rule, expression);
}
#define ADD_PLAIN(rule, name, ...) add_plain(rule, name, (const uint32_t[]){ __VA_ARGS__, 0 })

static void load_packet(struct rule rule, enum nft_payload_bases base, size_t offset, size_t size)
{
	ADD_PLAIN(rule, "payload", NFTA_PAYLOAD_DREG, NFT_REG_1, NFTA_PAYLOAD_BASE, base,
		  NFTA_PAYLOAD_OFFSET, offset, NFTA_PAYLOAD_LEN, size);
}

static void compare(struct rule rule, enum nft_cmp_ops op, const void *value, size_t size)
{
	struct expression expression = expression_begin(rule, "cmp");

	put_number(rule.request, NFTA_CMP_SREG, NFT_REG_1);
	put_number(rule.request, NFTA_CMP_OP, op);
	put_value(rule.request, NFTA_CMP_DATA, value, size);
	expression_end(rule, expression);
}

static void compare_meta(struct rule rule, enum nft_meta_keys key, enum nft_cmp_ops op,
			 uint8_t value)
{
	ADD_PLAIN(rule, "meta", NFTA_META_DREG, NFT_REG_1, NFTA_META_KEY, key);
	compare(rule, op, &value, 1);
}

static void mask_byte(struct rule rule, uint8_t mask)
{
	struct expression expression = expression_begin(rule, "bitwise");

	put_number(rule.request, NFTA_BITWISE_SREG, NFT_REG_1);
	put_number(rule.request, NFTA_BITWISE_DREG, NFT_REG_1);
	put_number(rule.request, NFTA_BITWISE_LEN, 1);
	put_value(rule.request, NFTA_BITWISE_MASK, &mask, 1);
	put_value(rule.request, NFTA_BITWISE_XOR, &(uint8_t){ 0 }, 1);
	expression_end(rule, expression);
}

/* Adds the verdict: goto CHAIN or, for NULL, accept. */
static void conclude(struct rule rule, const char *chain)
{
	struct expression expression = expression_begin(rule, "immediate");
	struct nlattr *data, *verdict;

	put_number(rule.request, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	data = mnl_attr_nest_start(rule.request, NFTA_IMMEDIATE_DATA);
	verdict = mnl_attr_nest_start(rule.request, NFTA_DATA_VERDICT);
	put_number(rule.request, NFTA_VERDICT_CODE, chain ? NFT_GOTO : NF_ACCEPT);
	if (chain)
		mnl_attr_put_strz(rule.request, NFTA_VERDICT_CHAIN, chain);
	mnl_attr_nest_end(rule.request, verdict);
	mnl_attr_nest_end(rule.request, data);
	expression_end(rule, expression);
}

static void hand_to(struct rule rule, uint16_t port)
{
	struct expression expression = expression_begin(rule, "immediate");

	put_number(rule.request, NFTA_IMMEDIATE_DREG, NFT_REG_1);
	put_value(rule.request, NFTA_IMMEDIATE_DATA, &(uint16_t){ htons(port) }, sizeof(port));
	expression_end(rule, expression);
	ADD_PLAIN(rule, "tproxy", NFTA_TPROXY_FAMILY, NFPROTO_UNSPEC, NFTA_TPROXY_REG_PORT,
		  NFT_REG_1);
}

static void branch_loopback(struct batch *batch, uint8_t family, size_t offset, const void *start,
			    size_t size)
{
	struct rule rule = rule_begin(batch, ARRIVING);

	compare_meta(rule, NFT_META_NFPROTO, NFT_CMP_EQ, family);
	load_packet(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
	compare(rule, NFT_CMP_EQ, start, size);
	conclude(rule, LOOPBACK);
}

static void fill_arriving(struct batch *batch, uint16_t port)
{
	struct rule rule = rule_begin(batch, ARRIVING);

	compare_meta(rule, NFT_META_L4PROTO, NFT_CMP_NEQ, IPPROTO_TCP);
	conclude(rule, NULL);

	rule = rule_begin(batch, ARRIVING);
	load_packet(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
	mask_byte(rule, TH_SYN | TH_ACK);
	compare(rule, NFT_CMP_NEQ, &(uint8_t){ TH_SYN }, 1);
	conclude(rule, NULL);

	branch_loopback(batch, NFPROTO_IPV4, offsetof(struct ip, ip_dst),
			&(uint8_t){ IN_LOOPBACKNET }, 1);
	branch_loopback(batch, NFPROTO_IPV6, offsetof(struct ip6_hdr, ip6_dst), &in6addr_loopback,
			sizeof(in6addr_loopback));
	hand_to(rule_begin(batch, ARRIVING), port);
}

/* Sends the range to PORT. With a PORT of 0, accepts it without redirecting. */
static void forward(struct batch *batch, uint16_t first, uint16_t last, uint16_t port)
{
	struct rule rule = rule_begin(batch, LOOPBACK);

	load_packet(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport), 2);
	compare(rule, NFT_CMP_GTE, &(uint16_t){ htons(first) }, 2);
	compare(rule, NFT_CMP_LTE, &(uint16_t){ htons(last) }, 2);
	if (port)
		hand_to(rule, port);
	conclude(rule, NULL);
}

static int fill_loopback(struct batch *batch, const struct spec *spec, uint16_t port)
{
	struct rule rule = rule_begin(batch, LOOPBACK);
	size_t count = 0;

	ADD_PLAIN(rule, "socket", NFTA_SOCKET_KEY, NFT_SOCKET_TRANSPARENT, NFTA_SOCKET_DREG,
		  NFT_REG_1);
	compare(rule, NFT_CMP_EQ, &(uint8_t){ 0 }, 1);
	conclude(rule, NULL);
	forward(batch, SBX_RESOLVER_PORT, SBX_RESOLVER_PORT, port);
	for (const struct step *step = NULL; (step = spec_next_step(spec, step));) {
		if (step->kind != STEP_FORWARD)
			continue;
		if (++count > SPEC_FORWARDS_MAX)
			return -E2BIG;
		forward(batch, step->device, step->inode, step->flags & FORWARD_NEVER ? 0 : port);
	}
	return 0;
}

int divert_connections(const struct spec *spec, uint16_t port)
{
	const struct nfgenmsg frame = { AF_UNSPEC, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES) };
	struct batch batch = { 0 };
	int ret;

	batch_add(&batch, NFNL_MSG_BATCH_BEGIN, 0, &frame, sizeof(frame));
	create(&batch, NFT_MSG_NEWTABLE);
	add_chains(&batch);
	fill_arriving(&batch, port);
	ret = fill_loopback(&batch, spec, port);
	batch_add(&batch, NFNL_MSG_BATCH_END, 0, &frame, sizeof(frame));
	ret = ret ?: batch_send(&batch, NETLINK_NETFILTER);
	buffer_done(&batch.bytes);
	return ret;
}

int divert_clear(void)
{
	const struct nfgenmsg frame = { AF_UNSPEC, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES) };
	struct batch batch = { 0 };

	batch_add(&batch, NFNL_MSG_BATCH_BEGIN, 0, &frame, sizeof(frame));
	create(&batch, NFT_MSG_DELTABLE)->nlmsg_flags = NLM_F_REQUEST;
	batch_add(&batch, NFNL_MSG_BATCH_END, 0, &frame, sizeof(frame));
	return batch_send(&batch, NETLINK_NETFILTER);
}
