# shellcheck shell=bash
# Completion for sluice and sluiced. It reads their --help, so it always agrees with them.
_sluice() {
  local word=$2 previous=$3 command=("$1") help choices
  if [[ ${1##*/} == sluice ]] && ((COMP_CWORD > 1)); then command+=("${COMP_WORDS[1]}"); fi
  COMPREPLY=()
  # What follows `sluice run --` is another program's.
  [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
  help=$("${command[@]}" --help 2>/dev/null) || return 0

  if [[ $word == -* ]]; then
    choices=$(grep -oE '^  (-[a-z],)?--[a-z0-9-]+' <<<"$help" | grep -oE -- '--.*')
  elif [[ $previous =~ ^--[a-z-]+$ ]]; then
    # A flag's choices show as {a,b,c}. Anything else is left to the shell, which offers files.
    choices=$(sed -nE "s/^  $previous [^ ]*\{([^}]*)\}.*/\1/p" <<<"$help" | tr , ' ')
  else
    choices=$(sed -nE '/^Subcommands:/,$s/^  ([a-z]+) .*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _sluice sluice sluiced
