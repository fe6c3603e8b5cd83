# shellcheck shell=bash
# What the scripts and .ci/run share. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${SLUICE_BUILD:-$root/build}")
# shellcheck disable=SC2034 # for what is fetched from other projects
cache=${SLUICE_CACHE:-${XDG_CACHE_HOME:-~/.cache}/sluice}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the head of the calling script.
usage() { sed -n '2,/^[^#]\|^$/s/^# \?//p' "$0"; }

# Whether as_root works. It asks for a password only at a terminal.
privileged() {
  ((EUID == 0)) && return
  command -v sudo >/dev/null || return
  sudo --non-interactive true 2>/dev/null || { [[ -t 0 ]] && sudo --validate; }
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# missing_packages PURPOSE...: prints those of packages.txt that are not installed.
missing_packages() {
  local purpose packages installed
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  while read -r purpose packages; do
    if [[ -n $purpose && " $* " == *" $purpose "* ]]; then tr ' ' '\n' <<<"$packages"; fi
  done <"$root/scripts/packages.txt" | grep -vxFf <(echo "$installed") || true
}

# install_packages PURPOSE...: installs what is missing, or lists it where that cannot be done.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so nothing is installed; scripts/packages.txt lists what is needed"
    return
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  if ! privileged; then
    say "these packages are missing, and installing them needs root or sudo; going on without them:"
    echo "  apt-get install --no-install-recommends ${missing[*]}" >&2
    return
  fi
  say "installing ${missing[*]}"
  local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update || say "some package lists could not be refreshed; trying with what there is"
  "${apt[@]}" install --no-install-recommends "${missing[@]}" </dev/null >/dev/null ||
    die "apt-get could not install them; see its messages above"
}

# configure [CMAKE_OPTION]...
configure() {
  command -v cmake >/dev/null || die "nothing can be built without cmake"
  if ! mkdir -p "$build" 2>/dev/null || [[ ! -w $build ]]; then
    die "cannot write to $build; set SLUICE_BUILD to a folder of your own"
  fi
  local generator=()
  if [[ ! -e $build/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
  cmake -S "$root" -B "$build" --log-level=NOTICE "${generator[@]}" "$@" >/dev/null ||
    die "CMake could not configure the build; see its messages above"
}

# compile [--target TARGET...]
compile() { cmake --build "$build" --parallel "$jobs" "$@"; }
