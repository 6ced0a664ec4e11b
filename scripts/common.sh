# What ./dev gives to each file under scripts/commands, scripts/suites and scripts/benchmarks.
#
# Such a file is sourced in a subshell under `set -euo pipefail`, with its arguments in "$@". Its
# first line is its help. It starts in the user's directory, so that their relative paths hold.

: "${root:?is the checkout, which ./dev sets}"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lanewise
build=$root/build/release
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
peers=$cache/peers
pytorch=$cache/pytorch
python=$cache/python/bin/python

say() { echo "dev: $*" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# script_names FOLDER
script_names() {
    local file
    for file in "$root/scripts/$1"/*.sh; do basename "$file" .sh; done
}

# describe_scripts FOLDER
describe_scripts() {
    local name
    for name in $(script_names "$1"); do
        printf '  %-10s%s\n' "$name" "$(sed -n '1s/^# //p' "$root/scripts/$1/$name.sh")"
    done
}

# is_script FOLDER NAME
is_script() { [[ $2 != */* && -f $root/scripts/$1/$2.sh ]]; }

# require_script FOLDER NOUN NAME
require_script() {
    is_script "$1" "$3" || die "there is no $2 '$3'. The $1 are:"$'\n'"$(describe_scripts "$1")"
}

# run_script FOLDER NAME [ARGUMENT...]
run_script() (
    script=$root/scripts/$1/$2.sh
    shift 2
    # shellcheck source=/dev/null
    source "$script"
)

# side_by_side
# Runs the commands on its input, one a line and $jobs at a time. Only one that fails prints.
side_by_side() {
    # shellcheck disable=SC2016
    xargs --delimiter='\n' --max-args=1 --max-procs="$jobs" bash -c \
        'output=$(eval "$0" 2>&1) || { printf "%s\nfailed: %s\n" "$output" "$0" >&2; exit 1; }'
}

# command_line WORD...
# One line for side_by_side.
command_line() { echo "${*@Q}"; }

# Makes $work a folder that goes when the script ends.
make_work_folder() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
}

# quietly COMMAND...
# Keeps its output in $work/log, and prints that only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || die "failed: $*"$'\n'"$(tail -n 40 "$work/log")"; }

# commit_parts PART...
# Copies these parts of the working tree into $work/repository, and commits all that is there.
commit_parts() {
    local git=(env -u GIT_DIR -u GIT_INDEX_FILE GIT_CONFIG_GLOBAL=/dev/null
        git -C "$work/repository" -c user.name=test -c user.email=)
    mkdir -p "$work/repository"
    cp -r "${@/#/$root/}" "$work/repository"
    quietly "${git[@]}" init --initial-branch main
    quietly "${git[@]}" add --all
    quietly "${git[@]}" commit --message "The working tree"
}

source "$root/scripts/install.sh"

# Configures $build. The benchmarks are part of it once need_peers has run, and the Python package
# once need_python has.
configure() {
    need_build_packages
    local bench=OFF package=OFF
    if have_peers; then bench=ON; fi
    if have_python; then package=ON; fi
    cmake -S "$root" --preset release -DLANEWISE_BUILD_BENCH=$bench -DLANEWISE_PEERS="$peers" \
        -DLANEWISE_BUILD_PYTHON=$package -DPython_EXECUTABLE="$python" \
        -DLANEWISE_WARNINGS_AS_ERRORS="${LANEWISE_WARNINGS_AS_ERRORS:-OFF}" \
        --log-level=WARNING --no-warn-unused-cli >/dev/null
}

# build_targets TARGET...
# FOLDER/all means every target of that folder. Progress goes to stderr.
build_targets() {
    configure
    cmake --build "$build" --parallel "$jobs" --target "$@" >&2
}

# Builds the Python package, and lets $python import it from the checkout.
build_python_package() {
    need_python
    build_targets lanewise_python
    export PYTHONPATH=$build/python
}
