add_executable(convolution convolution.cpp)
target_link_libraries(convolution PRIVATE lanewise::lanewise)

add_subdirectory(resnet50)
