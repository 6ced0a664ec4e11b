# Checks the format and lints C++, Python and shell: `lint [--fix] [FILE...]`.

fix=false
files=()
for argument in "$@"; do
    case $argument in
        --fix) fix=true ;;
        -*) die "usage: ./dev lint [--fix] [FILE...]" ;;
        *)
            [[ -f $argument ]] || die "there is no file '$argument'"
            files+=("$(realpath --relative-to="$root" "$argument")")
            ;;
    esac
done

cd "$root" || exit
if ((${#files[@]} == 0)); then
    need_packages git
    listed=$(git ls-files --cached --others --exclude-standard)
    mapfile -t files <<<"$listed"
fi

cpp=() scripts=() typed=() shell=()
for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case $file in
        *.cpp | *.hpp | *.h) cpp+=("$file") ;;
        tests/python/*.py) scripts+=("$file") ;;
        *.py) scripts+=("$file") typed+=("$file") ;;
        *.sh | dev | .ci/run) shell+=("$file") ;;
    esac
done

failed=()

# check NAME COMMAND...
check() {
    say "$1"
    "${@:2}" || failed+=("$1")
}

if ((${#shell[@]})); then
    need_packages shellcheck
    check shellcheck shellcheck "${shell[@]}"
fi

if ((${#scripts[@]})); then
    need_python_environment lint ruff==0.17.8 mypy==2.5.0
    ruff=$cache/lint/bin/ruff
    if $fix; then "$ruff" format --quiet "${scripts[@]}"; fi
    check "ruff format" "$ruff" format --quiet --diff "${scripts[@]}"
    check ruff "$ruff" check --quiet "${scripts[@]}"
fi

if ((${#typed[@]})); then
    need_python
    check mypy "$cache/lint/bin/mypy" --no-error-summary --python-executable "$python" \
        --cache-dir "$cache/mypy" "${typed[@]}"
fi

if ((${#cpp[@]})); then
    need_packages clang-format-19 clang-tools-19 python3
    # Version 22 leaves the system's headers alone, which halves the time. Not every system has it.
    if apt-cache show clang-tidy-22 &>/dev/null; then
        need_packages clang-tidy-22
    else
        need_packages clang-tidy-19
    fi
    if [[ " ${cpp[*]}" == *" bench/"* ]]; then need_peers; fi
    if [[ " ${cpp[*]}" == *" python/"* ]]; then need_python; fi
    configure
    if $fix; then clang-format-19 -i "${cpp[@]}"; fi
    check clang-format clang-format-19 --dry-run --Werror "${cpp[@]}"
    # Without cuBLAS and cuDNN, nothing compiles the benchmark beside them.
    if ! grep -q bench/gpu/peers.cpp "$build/compile_commands.json"; then
        mapfile -t cpp < <(printf '%s\n' "${cpp[@]}" | grep -v '^bench/gpu/')
    fi
    ((${#cpp[@]} == 0)) ||
        check clang-tidy python3 scripts/tidy.py --build "$build" --cache "$cache/tidy" \
            --jobs "$jobs" "${cpp[@]}"
fi

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "all clean"
