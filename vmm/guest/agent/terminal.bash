# The start-up file of a terminal's bash. The guest puts the __stepwind_ variables before it.

# __stepwind_tell KIND STATUS tells the guest of a command's start or end, and waits for the recorder.
# It speaks through the terminal, which keeps it in order with the output.
__stepwind_tell() {
	{ \declare -p; \declare -f; } >|"$__stepwind_dir/state" 2>/dev/null
	\export -p >|"$__stepwind_dir/exports"
	\printf '\033]%s;%s;%s\a' "$__stepwind_id" "$1" "$2" >/dev/tty
	\read -r _ <"$__stepwind_dir/resume"
}

__stepwind_start() {
	HISTTIMEFORMAT= \history 1 >|"$__stepwind_dir/line"
	__stepwind_tell start "$1"
}

# A command's start is told from PS0, and its end from the front of PROMPT_COMMAND. Those belong to the
# user too, who may replace them or put something first. So each prompt puts back what is missing, the
# DEBUG trap notices a changed PROMPT_COMMAND before it runs, and PS1 tells of an end that nothing else did.
# The subscripts set and test __stepwind_running without a subshell.
__stepwind_running=0 __stepwind_told=('') __stepwind_serial=0 __stepwind_first=unset
__stepwind_ps0='${__stepwind_told[__stepwind_running=1]-}$({ __stepwind_start $?; } 2>/dev/null)'
__stepwind_ps1='${__stepwind_told[__stepwind_running]-$({ __stepwind_end $?; } 2>/dev/null)}'

# __stepwind_end STATUS tells of a command's end once, and returns its status.
__stepwind_end() {
	if ((__stepwind_running)); then
		__stepwind_running=0
		__stepwind_tell end "$1"
	fi
	return "$1"
}

# __stepwind_prompt STATUS SERIAL runs in PROMPT_COMMAND. Only the copy in front is given the command's own status.
__stepwind_prompt() {
	if [[ $2 == "$__stepwind_serial" && ${PROMPT_COMMAND-} == "$__stepwind_first"* ]]; then
		__stepwind_end "$1" || :
	fi
	__stepwind_repair
	return "$1"
}

# __stepwind_displaced STATUS runs before the first command after PROMPT_COMMAND changed, which may be part of it.
__stepwind_displaced() {
	if [[ ${PROMPT_COMMAND-} == *"$BASH_COMMAND"* ]]; then
		__stepwind_end "$1" || :
	fi
	__stepwind_repair
}

__stepwind_repair() {
	if [[ ${PROMPT_COMMAND-} != "$__stepwind_first"* ]]; then
		__stepwind_first="{ __stepwind_prompt \$? $((++__stepwind_serial)) && :; } 2>/dev/null"
		PROMPT_COMMAND=$__stepwind_first${PROMPT_COMMAND:+; $PROMPT_COMMAND}
	fi
	[[ ${PS0-} == *"$__stepwind_ps0"* ]] || PS0=$__stepwind_ps0${PS0-}
	[[ ${PS1-} == *"$__stepwind_ps1"* ]] || PS1=$__stepwind_ps1${PS1-}
	# The history is where a command's text comes from, so it must hold every line whole. The usual ~/.bashrc undoes that.
	\unset HISTFILE HISTCONTROL HISTIGNORE
	HISTSIZE=1000
	\shopt -s cmdhist lithist promptvars
}

PS1='\[\e[1;36m\]${__stepwind_name}\[\e[m\]:\[\e[1m\]\w\[\e[m\]\$ '
__stepwind_repair
unset MAILCHECK
shopt -s checkwinsize
trap '{ case ${PROMPT_COMMAND-} in "$__stepwind_first"*) ;; *) __stepwind_displaced $? "$_" ;; esac; } 2>/dev/null' DEBUG
