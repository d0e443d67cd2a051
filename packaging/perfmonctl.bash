# shellcheck shell=bash
# Bash completion for perfmonctl. Bundles and options come from the running dataplane.
_perfmonctl() {
	local typed=${COMP_WORDS[COMP_CWORD]} words
	case ${COMP_WORDS[COMP_CWORD - 1]} in
	--format) words="text json csv prometheus markdown" ;;
	*)
		[ "$COMP_CWORD" -gt 1 ] || words="perfmon show $(perfmonctl --help | sed -n "/'s own/,\$s/^  \([a-z]\+\).*/\1/p")"
		[[ ${COMP_WORDS[1]} != perfmon && ${COMP_WORDS[1]} != show ]] ||
			words=$(perfmonctl --timeout 1 --format csv "complete ${COMP_WORDS[*]:1:COMP_CWORD}" 2>/dev/null |
				tr -d '\r' | sed 1d | grep -xE '[[:alnum:]_.:-]+')
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}
complete -o default -F _perfmonctl perfmonctl
