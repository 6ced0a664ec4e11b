file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lanewise_add_tests(kernel SOURCES ${sources} LIBRARIES lanewise_internal)
