# The other libraries are used as headers, so a cross build needs nothing more installed.
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

# The network, which the benchmark against oneDNN shares.
add_library(resnet50_network STATIC buffers.cpp classifier.cpp network.cpp seeded.cpp)
target_include_directories(resnet50_network INTERFACE ..)
target_link_libraries(resnet50_network PUBLIC lanewise::lanewise)

# Photos, weights and configurations.
add_library(resnet50_files STATIC config.cpp files.cpp jpeg.cpp photo.cpp preprocessing.cpp
                                  safetensors.cpp stb_image.cpp)
target_include_directories(resnet50_files INTERFACE ..)
target_include_directories(resnet50_files SYSTEM PUBLIC ${JSON_INCLUDE_DIR} ${STB_INCLUDE_DIR})

add_executable(resnet50 main.cpp report.cpp)
target_compile_definitions(resnet50 PRIVATE FMT_HEADER_ONLY)
target_include_directories(resnet50 SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${FMT_INCLUDE_DIR})
target_link_libraries(resnet50 PRIVATE resnet50_files resnet50_network)

# Optimising the parsers of options and of JSON would double the build's time, and gain nothing.
set_source_files_properties(config.cpp main.cpp report.cpp safetensors.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
