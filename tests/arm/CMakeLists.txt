# The encoder's test starts the GNU assembler, so it runs natively and is never emulated.
if(NOT CMAKE_CROSSCOMPILING)
    lanewise_add_tests(arm_encoder SOURCES encoder_test.cpp LIBRARIES lanewise_internal)
endif()
