file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(ferry_cli ${sources})
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME ferry
                                           RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_compile_options(ferry_cli PRIVATE -Wconversion -Wmissing-prototypes)
target_link_libraries(ferry_cli PRIVATE ferry_static m)
if(FERRY_SANITIZE)
    target_compile_definitions(ferry_cli PRIVATE CLI_FREE_EVERYTHING)
endif()
