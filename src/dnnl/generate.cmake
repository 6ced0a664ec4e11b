# What the adapter derives from oneDNN's headers when it is configured.

# The text of some headers without comments, and without semicolons, which CMake takes for lists.
function(lanewise_read_headers result folder)
    set(all "")
    foreach(name ${ARGN})
        file(READ ${folder}/${name} text)
        string(APPEND all "${text}")
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
    endforeach()
    string(REGEX REPLACE "//[^\n]*|#if[^\n]*EXPERIMENTAL[^#]*#endif" "" all "${all}")
    string(REPLACE ";" "" all "${all}")
    set(${result} "${all}" PARENT_SCOPE)
endfunction()

# For each enumeration dnnl_X_t, an array X_names of its values and their names.
function(lanewise_generate_names folder output)
    lanewise_read_headers(text ${folder} dnnl_common_types.h dnnl_types.h)
    string(REGEX MATCHALL "typedef enum {[^}]*} dnnl_[a-z_]+_t" enumerations "${text}")
    set(code "")
    foreach(enumeration ${enumerations})
        string(REGEX MATCH "{([^}]*)} dnnl_([a-z_]+)_t" ignored "${enumeration}")
        string(APPEND code "constexpr Name ${CMAKE_MATCH_2}_names[] = {\n")
        string(REGEX REPLACE "=[^,]*" "" members "${CMAKE_MATCH_1}")
        string(REGEX REPLACE "[ \n,]*dnnl_([A-Za-z0-9_]+)[ \n,]*" "    {dnnl_\\1, \"\\1\"},\n"
               members "${members}")
        # oneDNN prints some names without their prefix.
        string(REGEX REPLACE "\"[a-z_]*undef[a-z_]*\"" "\"undef\"" members "${members}")
        string(REGEX REPLACE "\"format_[a-z]+_(any|opaque)\"" "\"\\1\"" members "${members}")
        string(REGEX REPLACE "\"[a-z]+_mode_" "\"" members "${members}")
        string(APPEND code "${members}};\n")
    endforeach()
    file(CONFIGURE OUTPUT ${output} CONTENT "${code}" @ONLY)
endfunction()

# A weak definition of each function that returns a status.
function(lanewise_generate_stubs folder output)
    lanewise_read_headers(text ${folder} dnnl_common.h dnnl.h)
    string(REGEX MATCHALL "dnnl_status_t[ \n]+DNNL_API[ \n]+dnnl_[A-Za-z0-9_]+" functions "${text}")
    set(code "")
    foreach(function ${functions})
        string(REGEX MATCH "[A-Za-z0-9_]+$" name "${function}")
        string(APPEND code "[[gnu::weak]] dnnl_status_t ${name}() { return lacking(\"${name}\"); }\n")
    endforeach()
    file(CONFIGURE OUTPUT ${output} CONTENT "${code}" @ONLY)
endfunction()
