add_executable(digits main.cpp)
target_link_libraries(digits PRIVATE lanewise::lanewise)
