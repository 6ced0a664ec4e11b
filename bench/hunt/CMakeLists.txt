add_executable(lanewise-hunt layers.cpp main.cpp networks.cpp)
target_include_directories(lanewise-hunt PRIVATE ..)
target_link_libraries(lanewise-hunt PRIVATE lanewise_peer)

# Nothing in the draw is hot.
set_source_files_properties(layers.cpp networks.cpp PROPERTIES COMPILE_OPTIONS -O0)
