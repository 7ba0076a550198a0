#compdef cordon
# Completion of cordon for zsh. "cordon __complete" knows the commands and the flags.

local -a answer=("${(@f)$(command cordon __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
case $answer[1] in
words)
	local -a candidates=(${${answer[2,-1]/$'\t'/:}%:})
	_describe cordon candidates
	;;
command\ *)
	local -i count=${answer[1]#* }
	shift $((CURRENT - count)) words
	CURRENT=$count
	_normal
	;;
*)
	compset -P 1 '-*='
	_files
	;;
esac
