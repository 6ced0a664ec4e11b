add_library(small_caches MODULE small_caches.cpp)
