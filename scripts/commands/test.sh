# Builds and runs the tests: `test [SUITE...]`, all suites but large if none is named.

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    echo "Usage: ./dev test [SUITE...]"
    describe_scripts suites
    exit
fi

suites=("$@")
(($#)) || mapfile -t suites < <(script_names suites | grep -vx large)
for suite in "${suites[@]}"; do require_script suites suite "$suite"; done

for suite in "${suites[@]}"; do
    say "suite $suite"
    started=$SECONDS
    run_script suites "$suite"
    say "suite $suite passed in $((SECONDS - started)) s"
done
