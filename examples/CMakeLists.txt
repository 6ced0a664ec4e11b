add_executable(convolution convolution.cpp)
target_link_libraries(convolution PRIVATE lanewise::lanewise)

find_package(Threads REQUIRED)
add_executable(threaded_gemm threaded_gemm.cpp)
target_link_libraries(threaded_gemm PRIVATE lanewise::lanewise Threads::Threads)

add_subdirectory(digits)
add_subdirectory(resnet50)
