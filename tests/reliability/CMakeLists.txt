add_library(reliability_problems OBJECT problems.cpp)
target_link_libraries(reliability_problems PRIVATE test_support)

lanewise_add_tests(reliability SOURCES heap.cpp failure_test.cpp memory_test.cpp caller_test.cpp
                   LIBRARIES lanewise HEAVY)
target_link_libraries(reliability_tests PRIVATE reliability_problems)
set_source_files_properties(failure_test.cpp PROPERTIES COMPILE_OPTIONS -Wno-missing-field-initializers)

# It takes minutes, so it has no entry: `./dev test large` runs it.
add_executable(large_tests large_test.cpp)
target_link_libraries(large_tests PRIVATE reliability_problems test_support lanewise)

if(BUILD_SHARED_LIBS AND NOT CMAKE_CROSSCOMPILING)
    add_executable(loading_probe loading_probe.cpp)
    target_include_directories(loading_probe PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(loading_probe PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    add_dependencies(loading_probe lanewise)
    foreach(case unload fork_after_openmp fork_before_openmp)
        add_test(NAME loading.${case} COMMAND loading_probe ${case} $<TARGET_FILE:lanewise>)
        set_tests_properties(loading.${case} PROPERTIES LABELS reliability ENVIRONMENT OMP_NUM_THREADS=2)
    endforeach()
endif()
