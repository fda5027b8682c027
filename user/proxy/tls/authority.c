// SPDX-License-Identifier: MIT
#include "proxy/tls/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "rules/net.h"

#define DAY_S (24L * 3600)
#define AUTHORITY_DAYS 3650
/* Clients refuse a server's certificate that lasts over 398 days. */
#define HOST_DAYS 365

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)
DEFINE_CLEANUP(BIO *, BIO_free)

struct extension {
	int nid;
	const char *value;
};

static bool extend(X509 *certificate, X509 *issuer, const struct extension *extension)
{
	auto_cleanup(X509_EXTENSION_free_ptr) X509_EXTENSION *made = NULL;
	X509V3_CTX context = { 0 };

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	made = X509V3_EXT_nconf_nid(NULL, &context, extension->nid, extension->value);
	return made && X509_add_ext(certificate, made, -1);
}

/* The authority's own comes first, and signs itself. EXTENSIONS end in an empty one. */
static X509 *issue(const struct authority *authority, const char *subject,
		   const struct extension *extensions)
{
	auto_cleanup(X509_free_ptr) X509 *made = X509_new();
	const bool is_own = !authority->certificate;
	X509 *issuer = is_own ? made : authority->certificate;
	uint64_t serial = 0;
	bool ok = made && RAND_bytes((uint8_t *)&serial, sizeof(serial)) == 1;

	ok = ok && X509_set_version(made, X509_VERSION_3) &&
	     ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
	     X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
	     X509_gmtime_adj(X509_getm_notAfter(made),
			     (is_own ? AUTHORITY_DAYS : HOST_DAYS) * DAY_S);
	ok = ok &&
	     X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "O", MBSTRING_ASC,
					(const uint8_t *)subject, -1, -1, 0) &&
	     X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
	     X509_set_pubkey(made, is_own ? authority->key : authority->host_key);
	for (; ok && extensions->nid; extensions++)
		ok = extend(made, issuer, extensions);
	return ok && X509_sign(made, authority->key, EVP_sha256()) ? take_ptr(&made) : NULL;
}

bool authority_init(struct authority *authority)
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};

	authority->key = EVP_EC_gen("P-256");
	authority->host_key = EVP_EC_gen("P-256");
	if (authority->key && authority->host_key)
		authority->certificate = issue(authority, "sbx sandbox authority", extensions);
	return authority->certificate;
}

void authority_write(const struct authority *authority, struct buffer *out)
{
	auto_cleanup(BIO_free_ptr) BIO *text = BIO_new(BIO_s_mem());
	char *data = NULL;
	long size = 0;

	if (text && PEM_write_bio_X509(text, authority->certificate))
		size = BIO_get_mem_data(text, &data);
	out->failed |= size <= 0;
	buffer_add(out, data, size);
}

static bool is_fit(X509 *certificate, const char *name)
{
	return certificate && X509_check_host(certificate, name, 0, 0, NULL) == 1 &&
	       X509_cmp_time(X509_get0_notAfter(certificate), &(time_t){ time(NULL) + DAY_S }) > 0;
}

bool authority_certify(struct authority *authority, SSL *ssl, const char *name)
{
	char names[sizeof("DNS:") + NET_NAME_MAX];
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, names },
		{ 0 },
	};

	snprintf(names, sizeof(names), "DNS:%s", name);
	if (!is_fit(authority->latest, name)) {
		X509_free(authority->latest);
		authority->latest = issue(authority, "sbx sandbox", extensions);
	}
	return authority->latest && SSL_use_certificate(ssl, authority->latest) == 1 &&
	       SSL_use_PrivateKey(ssl, authority->host_key) == 1;
}
