# The manual's code, commands, links and table of operators; pages.py says how.
if(CMAKE_CROSSCOMPILING OR NOT TARGET lanewise_cli)
    return()
endif()
find_program(LANEWISE_PYTHON3 python3)
if(NOT LANEWISE_PYTHON3)
    message(WARNING "The docs are not tested, since there is no python3")
    return()
endif()
enable_language(C)

set(pages ${LANEWISE_PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/pages.py)
file(GLOB manual CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(language cpp c)
    add_custom_command(OUTPUT blocks.${language} DEPENDS pages.py ${manual}
                       COMMAND ${pages} source ${language} blocks.${language})
    add_executable(docs_${language} ${CMAKE_CURRENT_BINARY_DIR}/blocks.${language})
    target_link_libraries(docs_${language} PRIVATE lanewise Threads::Threads)
    target_compile_options(docs_${language} PRIVATE -O0 -Wno-shadow -Wno-unused)
    add_test(NAME docs.${language} COMMAND docs_${language})
endforeach()

add_executable(operator_table operator_table.cpp)
target_link_libraries(operator_table PRIVATE lanewise)
target_compile_options(operator_table PRIVATE -O0)

add_test(NAME docs.table COMMAND ${pages} table $<TARGET_FILE:operator_table>)
add_test(NAME docs.commands COMMAND ${pages} commands $<TARGET_FILE_DIR:lanewise_cli>)
add_test(NAME docs.links COMMAND ${pages} links)
set_tests_properties(docs.cpp docs.c docs.table docs.commands docs.links
                     PROPERTIES LABELS docs ENVIRONMENT OMP_WAIT_POLICY=passive)
