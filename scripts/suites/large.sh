# Only if it is named: tensors past 2^32 elements, 100,000 shapes, many more failed allocations.

build_targets large_tests reliability_tests
"$build/bin/large_tests"
LANEWISE_TEST_SCALE=50 "$build/bin/reliability_tests" --gtest_filter='*ManyShapes:OutOfMemory.*'
