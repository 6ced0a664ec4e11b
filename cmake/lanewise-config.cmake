# Gives lanewise::lanewise, and lanewise::static if that was built beside a shared library.
include(${CMAKE_CURRENT_LIST_DIR}/lanewise-targets.cmake)
