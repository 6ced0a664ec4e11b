# The headers, the libraries, the command, a CMake package and a pkg-config file; and a .deb of them.

include(CMakePackageConfigHelpers)

set(libraries lanewise)
if(TARGET lanewise_static)
    list(APPEND libraries lanewise_static)
endif()
install(TARGETS ${libraries} EXPORT lanewise INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.hpp)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/lanewise RENAME copyright)

if(TARGET lanewise_cli)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(lanewise_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
    install(TARGETS lanewise_cli)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lanewise)
install(EXPORT lanewise NAMESPACE lanewise:: FILE lanewise-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(lanewise-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/lanewise-config.cmake ${PROJECT_BINARY_DIR}/lanewise-config-version.cmake
        DESTINATION ${package_folder})

# Its paths start from its own folder, so that the installation may move.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN LANEWISE_STATIC_DEPENDENCIES " -l" static_flags)
configure_file(cmake/lanewise.pc.in lanewise.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lanewise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "The Lanewise project" CACHE STRING "The maintainer of the .deb")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libs)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS OFF)  # It would claim to provide oneDNN's library.
    file(WRITE ${PROJECT_BINARY_DIR}/deb/triggers "activate-noawait ldconfig\n")
    set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/deb/triggers)
    include(CPack)
endif()
