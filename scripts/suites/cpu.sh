# The library and the lanewise command, on every target that this CPU runs.

build_targets tests/all
ctest --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error --progress
