# Completion of cordon for fish. "cordon __complete" knows the commands and the flags.

function __cordon_complete
	set -l words (commandline -opc)[2..]
	set -l current (commandline -ct)
	set -l answer (command cordon __complete $words "$current" 2>/dev/null)
	switch "$answer[1]"
		case words
			string join \n -- $answer[2..]
		case 'command *'
			set -l line (string escape -- $words) "$current"
			set -l start (string replace 'command ' - $answer[1])
			set line $line[$start..-1]
			complete --do-complete="$line"
		case '*'
			# For a command that it does not know, fish offers files.
			complete --do-complete="__cordon_no_such_command $current"
	end
end

complete -c cordon -f -a '(__cordon_complete)'
