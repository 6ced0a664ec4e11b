# driver.hpp says which devices they run on. Those that need a compiler or a device skip without it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lanewise_add_tests(gpu SOURCES ${sources} LIBRARIES lanewise_internal)

# Unlike __has_include, this compiles the test again when the headers arrive later.
find_path(OPENCL_INCLUDE_DIR CL/cl_ext.h)
if(OPENCL_INCLUDE_DIR)
    target_include_directories(gpu_tests SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
    set_property(SOURCE api_test.cpp PROPERTY COMPILE_DEFINITIONS LANEWISE_HAS_OPENCL_HEADERS)
endif()

# The CUDA runtime, against a mock of the driver that is loaded before it asks for the real one.
add_library(mock_cuda SHARED cuda/mock_cuda.cpp)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
lanewise_add_tests(gpu_cuda SOURCES cuda/runtime_test.cpp LIBRARIES lanewise_internal LABEL gpu)
target_link_libraries(gpu_cuda_tests PRIVATE mock_cuda)

find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_INCLUDE_DIR)
    target_include_directories(gpu_cuda_tests SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()
