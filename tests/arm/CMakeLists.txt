file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lanewise_add_tests(arm SOURCES ${sources} LIBRARIES lanewise_internal)
