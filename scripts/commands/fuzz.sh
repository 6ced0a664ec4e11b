# Fuzzes under ASan and UBSan: `fuzz c_api|parsers [SECONDS [LIBFUZZER_OPTION...]]`.

fuzzer=${1:-} seconds=${2:-600}
[[ $fuzzer =~ ^(c_api|parsers)$ && $seconds =~ ^[1-9][0-9]*$ ]] ||
    die "usage: ./dev fuzz c_api|parsers [SECONDS [LIBFUZZER_OPTION...]]"

source "$root/scripts/sanitizers.sh"
build_sanitized asan "fuzz_$fuzzer"
run_fuzzer "$fuzzer" "$root/build/asan/corpus/$fuzzer" -max_total_time="$seconds" "${@:3}"
