# Times Lanewise beside oneDNN: `bench [WORKLOAD|FILE|PROBLEM...]`; see `bench --help`.

if is_script benchmarks "${1:-}"; then
    run_script benchmarks "$@"
    exit
fi

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    echo "Usage: ./dev bench [BENCHMARK] [ARGUMENT...]"
    echo "The default is compare. Each has its own --help, and bench/README.md has the method."
    describe_scripts benchmarks
    exit
fi

run_script benchmarks compare "$@"
