if(NOT TARGET resnet50)
    return()
endif()

lanewise_add_tests(example
    SOURCES model_files_test.cpp network_test.cpp photo_test.cpp
    LIBRARIES resnet50_files resnet50_network
    HEAVY)

add_test(NAME example.convolution COMMAND convolution)
set_tests_properties(example.convolution PROPERTIES LABELS example
                                                    PASS_REGULAR_EXPRESSION "corner: 130\n")

add_test(NAME example.threaded_gemm COMMAND threaded_gemm)
set_tests_properties(example.threaded_gemm PROPERTIES LABELS example)

# The executables are run by name, so building the tests must build them too.
add_dependencies(example_tests convolution threaded_gemm resnet50)

add_test(NAME example.resnet50 COMMAND resnet50 --runs 1 --threads 1)
set_tests_properties(example.resnet50 PROPERTIES LABELS "example;heavy" PASS_REGULAR_EXPRESSION
                     "seeded, for timing only.*inference.*convolution 3x3")
