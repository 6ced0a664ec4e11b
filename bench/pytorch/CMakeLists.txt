add_library(lanewise-attention MODULE attention.cpp)
target_link_libraries(lanewise-attention PRIVATE lanewise)
