# What `ferry exec` puts into a program: one library with the interposers and a private copy of
# ferry, which cannot mix with a libferry that the program itself uses. The command looks for it in
# libexec/ferry, beside its own file or one folder up.
set(FERRY_EXEC_DIR "${PROJECT_BINARY_DIR}/libexec/ferry")
if(SKBUILD)
    set(FERRY_EXEC_DESTINATION "${SKBUILD_DATA_DIR}/libexec/ferry")
else()
    set(FERRY_EXEC_DESTINATION libexec/ferry)
endif()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ferry)

add_library(ferry_exec SHARED common/process.c common/count.c common/tally.c common/dlsym.c
                              common/group.c common/mapped.c common/pages.c)
# In every kind of build, dlsym must end in a jump, and must work before a sanitizer has started.
set_source_files_properties(common/dlsym.c PROPERTIES COMPILE_OPTIONS
                            "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-lto")
# Only the linker calls the wrap in this one.
set_source_files_properties(common/process.c PROPERTIES COMPILE_OPTIONS -fno-lto)
set_target_properties(ferry_exec PROPERTIES OUTPUT_NAME ferry-exec C_VISIBILITY_PRESET hidden
                                            LIBRARY_OUTPUT_DIRECTORY "${FERRY_EXEC_DIR}")
target_include_directories(ferry_exec PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(ferry_exec PRIVATE -Wconversion -Wmissing-prototypes)
# A preloaded library can reach its thread-local data without a call, which a tiny copy would feel.
target_compile_options(ferry_exec PRIVATE -ftls-model=initial-exec)
# For EXEC_IN_ONE_PIECE, which takes in the functions of several files.
include(CheckIPOSupported)
check_ipo_supported(RESULT joins_files LANGUAGES C)
set_target_properties(ferry_exec PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${joins_files})
target_compile_options(ferry_exec PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(ferry_exec PRIVATE ferry_static Threads::Threads ${CMAKE_DL_LIBS})
# The wrap marks ferry's own threads; see common/process.c.
target_link_options(ferry_exec PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete
                    LINKER:-Bsymbolic-functions LINKER:--wrap=pthread_create)
install(TARGETS ferry_exec LIBRARY DESTINATION "${FERRY_EXEC_DESTINATION}")

target_sources(ferry_commands PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/common/tally.c")
target_include_directories(ferry_commands PRIVATE "${PROJECT_SOURCE_DIR}")
add_dependencies(ferry_cli ferry_exec)

# Each interposer adds its sources to ferry_exec.
file(GLOB parts CONFIGURE_DEPENDS */build.cmake)
foreach(part IN LISTS parts)
    include(${part})
endforeach()
