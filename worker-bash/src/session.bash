# shellcheck shell=bash
# Serves a session. Its shell runs `while __heimdall_next; do eval "$BASH_EXECUTION_STRING"; done`.
# The argument is the mark that ends a call.

__heimdall_mark=$1 __heimdall_in_call='' __heimdall_status=''
# The request, the report, stdout and stderr, clear of the numbers that scripts use.
exec 251<&3 252>&4 253>&1 254>&2 3<&- 4>&-

# Reports the call that has just ended, and reads the next.
__heimdall_next() {
    local status=$? folder length
    # Left on, these would let a slip in a later call end the session.
    set +eux
    if [[ $__heimdall_status ]]; then
        status=$__heimdall_status __heimdall_status=''
        trap - DEBUG
        shopt -u extdebug
    fi
    if [[ $__heimdall_in_call ]]; then
        __heimdall_in_call=''
        builtin printf '%s%03d' "$__heimdall_mark" "$status" >&252
        __heimdall_read -d '' folder
    fi
    __heimdall_read -d '' folder
    __heimdall_read -d '' length
    __heimdall_read -N "$length" BASH_EXECUTION_STRING
    set -E
    __heimdall_in_call=1
    if [[ $folder ]] && ! builtin cd -- "$folder" 2>&254; then
        BASH_EXECUTION_STRING=false
    fi
}

__heimdall_read() {
    LC_ALL=C IFS='' TMOUT='' builtin read -r -u 251 "$@" || builtin exit
}

# Bash has no way to jump out of a script and live. So each command from here on is skipped, and leaves its
# function or its loops instead.
__heimdall_abandon() {
    set +ex
    __heimdall_status=$1
    shopt -s extdebug
    trap '[[ $BASH_COMMAND == __heimdall_next || ${FUNCNAME[0]-} == __heimdall_* ]] ||
        { return 1 || ! continue 1000; } 2>/dev/null' DEBUG
}

trap '[[ -z $__heimdall_in_call ]] || __heimdall_abandon 124' URG
# Under `set -e`, a failure ends the call and not the session.
# shellcheck disable=SC2154 # The trap itself assigns it.
trap '__heimdall_failed=$?; [[ $- != *e* || $BASHPID != "$$" ]] || __heimdall_abandon "$__heimdall_failed"' ERR
