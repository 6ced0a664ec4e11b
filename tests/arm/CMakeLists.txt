set(sources peephole_test.cpp targets_test.cpp)

# This one starts the GNU assembler, so there is no point in emulating it.
if(NOT CMAKE_CROSSCOMPILING)
    list(APPEND sources encoder_test.cpp)
endif()

lanewise_add_tests(arm SOURCES ${sources} LIBRARIES lanewise_internal)
