# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Bash completion for sbxctl and sbxd. It learns commands, options and operands from their --help.

# Offers those of the arguments that start with the current word. compgen -W would expand them.
_sbx_offer() {
	local word

	for word; do
		[[ $word != "$cur"* || " ${COMPREPLY[*]} " == *" $word "* ]] || COMPREPLY+=("$word")
	done
}

# Offers the first column of the table that the command in the arguments prints.
_sbx_offer_listed() {
	local name

	while read -r name _; do
		[[ ! $name =~ ^[[:alnum:]_.-]+$ ]] || _sbx_offer "$name"
	done < <(timeout 2 "$program" "$@" ${socket:+--socket "$socket"} 2>/dev/null | tail -n +2)
}

# Completes what the help calls $1, such as NAME|FILE.
_sbx_value() {
	local kind kinds

	IFS='|' read -ra kinds <<<"${1//[][.]/}"
	for kind in "${kinds[@]}"; do
		case $kind in
		ID) _sbx_offer_listed ps ;;
		NAME) _sbx_offer_listed policy list ;;
		DIR | FOLDER) _filedir -d ;;
		FILE | PATH | TARGET | FROM | TO) _filedir ;;
		SIGNAL) _signals ;;
		[[:lower:]]*) _sbx_offer "$kind" ;;
		esac
	done
}

# Reads the help of the command in the arguments into "options" and "operands".
_sbx_read_help() {
	local line option='^ +((-[[:alnum:]]), )?(--[[:lower:]-]+)( ([^ ]+))?( +(.*))?$'
	local value spelling choices='^[[:lower:]]+(, [[:lower:]]+)* or [[:lower:]]+$'

	while IFS= read -r line; do
		if [[ $line == Usage:* ]]; then
			[[ $line != *'[OPTION...]'* ]] || read -ra operands <<<"${line#*'[OPTION...]'}"
		elif [[ $line =~ $option ]]; then
			value=${BASH_REMATCH[5]} line=${BASH_REMATCH[7]}
			set -- "${BASH_REMATCH[3]}" "${BASH_REMATCH[2]}"
			# The name of an enforcer is no policy's. A description may list the choices.
			[[ $value != NAME ]] || value=WORD
			line=${line%%;*} line=${line/ (the default)/}
			if [[ $value && $line =~ $choices ]]; then
				line=${line/ or /|}
				value=${line//, /|}
			fi
			for spelling in "$1" ${2:+"$2"}; do
				options[$spelling]=$value
			done
		fi
	done < <("$program" "$@" --help 2>/dev/null)
}

# Finds the command, and sets "name" to its words. Completes it and fails if it is unfinished.
_sbx_find_command() {
	local line i next=()

	while IFS= read -r line; do
		[[ $line == '  '[[:lower:]]* ]] || continue
		line=${line#  }
		read -ra name <<<"${line%%  *}"
		for i in "${!name[@]}"; do
			if ((i + 1 == cword)); then
				next+=("${name[i]}")
				continue 2
			fi
			[[ ${name[i]} == [[:upper:]]* || ${name[i]} == "${words[i + 1]}" ]] || continue 2
		done
		return 0
	done < <("$program" --help --all 2>/dev/null)
	if [[ $cur == -* ]]; then
		_sbx_offer --help
		((cword > 1)) || _sbx_offer --version
	elif [[ ${next[0]-} == ID ]]; then
		_sbx_value ID
	else
		_sbx_offer "${next[@]}"
	fi
	return 1
}

# Completes the options and operands that follow the $1 words of the command's name.
_sbx_arguments() {
	local i option count=0 ended=false

	for ((i = $1 + 1; i < cword; i++)); do
		if [[ ${words[i]} == -- ]]; then
			ended=true
		elif ! $ended && [[ ${words[i]} == -* ]]; then
			[[ -z ${options[${words[i]}]-} ]] || i=$((i + 1))
		elif [[ ${operands[count]-} == -- ]]; then
			break
		else
			count=$((count + 1))
		fi
	done
	if ((i > cword)) || { ((i == cword)) && ! $ended && $split; }; then
		_sbx_value "${options[$prev]-}"
	elif ((i == cword)) && ! $ended && [[ $cur == -* ]]; then
		for option in --help "${!options[@]}"; do
			[[ $option != --* ]] || _sbx_offer "$option"
		done
	elif [[ ${operands[count]-} == -- ]]; then
		# words[] keeps KEY=VALUE whole, which COMP_WORDS splits.
		COMP_WORDS=("${words[@]}") COMP_CWORD=$cword
		_command_offset "$i"
	else
		_sbx_value "${operands[count]-}"
	fi
}

_sbx() {
	local cur prev words cword split program socket='' name=() operands=() i
	local -A options=()

	_init_completion -s -n : || return
	program=${1/#\~\//$HOME/}
	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		--) break ;;
		--socket) socket=${words[i + 1]} ;;
		--socket=*) socket=${words[i]#*=} ;;
		esac
	done
	[[ $program == *sbxd ]] || _sbx_find_command || return 0
	_sbx_read_help "${name[@]}"
	_sbx_arguments "${#name[@]}"
}

complete -F _sbx sbxctl sbxd
