# shellcheck shell=bash
# Completion of cordon for bash. "cordon __complete" knows the commands and the flags.

_cordon() {
	local i last=-1 words=() starts=() answer=() rest=${COMP_LINE#*"${COMP_WORDS[0]}"}
	# bash makes words of the =, : and @ in a flag's value, so join those that touch again.
	for ((i = 1; i <= COMP_CWORD; i++)); do
		if ((last >= 0)) && [[ $rest != [[:space:]]* ]]; then
			words[last]+=${COMP_WORDS[i]}
		else
			words[++last]=${COMP_WORDS[i]}
			starts[last]=$i
		fi
		rest=${rest#*"${COMP_WORDS[i]}"}
	done
	mapfile -t answer < <(command cordon __complete "${words[@]}" 2>/dev/null | cut -f1)
	case ${answer[0]-} in
	words)
		# bash replaces only $2, the part after an =.
		answer=("${answer[@]:1}")
		COMPREPLY=("${answer[@]#"${words[last]%"$2"}"}")
		;;
	command\ *)
		i=${starts[last + 1 - ${answer[0]#* }]}
		if declare -F _command_offset >/dev/null; then
			_command_offset "$i"
		elif ((i == COMP_CWORD)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$2")
		fi
		;;
	esac
}

complete -o default -F _cordon cordon
