file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lanewise_add_tests(jit SOURCES ${sources} LIBRARIES lanewise_internal HEAVY)
