# rules_test.c belongs to the package suite, so that this project needs no C compiler.
lanewise_add_tests(c_api SOURCES operators_test.cpp sizes_test.cpp LIBRARIES lanewise)
target_compile_options(c_api_tests PRIVATE -Wno-missing-field-initializers)
