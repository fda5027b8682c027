# SPDX-License-Identifier: MIT
VERSION := 0.1.0
O ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
CLANG ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool)
PKG_CONFIG ?= pkg-config
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $@)

.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SBX_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -DSBX_VERSION='"$(VERSION)"' -DSBX_PREFIX='"$(PREFIX)"' \
	-Iinclude -Iuser -I. -isystem $(O)/gen
SBX_CFLAGS := $(WARNINGS) -fPIC -fvisibility=hidden -fstack-protector-strong \
	-ffunction-sections -fdata-sections -MMD -MP
SBX_LDFLAGS := -Wl,--as-needed,--gc-sections,-z,relro,-z,now
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
libs = $(if $(1),$(shell $(PKG_CONFIG) --libs $(1)))
objects = $(patsubst %.c,$(O)/$(or $(2),obj)/%.o,$(wildcard $(1)))

define compile
$(call say,CC)
$(Q)mkdir -p $(@D)
$(Q)$(CC) $(SBX_CPPFLAGS) $(CPPFLAGS) $(SBX_CFLAGS) $(CFLAGS) $(1) -c -o $@ $<
endef

define link
$(call say,LD)
$(Q)mkdir -p $(@D)
$(Q)$(CC) $(CFLAGS) $(SBX_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(call libs,$(1)) $(2)
endef

all:

$(O)/obj/%.o: %.c
	$(call compile)
$(O)/asan/%.o: %.c
	$(call compile,$(SANITIZE))

# BPF: one object, linked from a file per job and embedded in the agent as a skeleton.
BPF_ARCH := $(patsubst aarch64,arm64,$(patsubst x86_64,x86,$(shell uname -m)))
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall $(if $(WERROR),-Werror) \
	-D__TARGET_ARCH_$(BPF_ARCH) -Iinclude -isystem $(O)/gen

$(O)/gen/vmlinux.h: vmlinux-gen/generate
	$(call say,GEN)
	$(Q)mkdir -p $(@D)
	$(Q)BPFTOOL=$(BPFTOOL) $< $(VMLINUX_BTF) >$@
$(O)/bpf/%.o: bpf/%.bpf.c $(O)/gen/vmlinux.h
	$(call say,BPF)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<
# bpftool 7.1 misplaces a map that is declared before it is defined, so check.o goes first.
$(O)/gen/sbx.bpf.o: $(O)/bpf/check.o $(patsubst bpf/%.bpf.c,$(O)/bpf/%.o,$(wildcard bpf/*.bpf.c))
	$(call say,BPFLD)
	$(Q)$(BPFTOOL) gen object $@ $^
$(O)/gen/sbx.skel.h: $(O)/gen/sbx.bpf.o
	$(call say,GEN)
	$(Q)$(BPFTOOL) gen skeleton $< name sbx_bpf >$@

UNIT_SOURCES := user/base/*.c user/policy/*.c
$(O)/tests/unit/%: $(O)/asan/tests/unit/%.o \
		$(call objects,$(UNIT_SOURCES) tests/unit/support/*.c,asan)
	$(call link,cmocka json-c nettle libelf,$(SANITIZE))

-include $(shell find $(O) -name '*.d' 2>/dev/null)
