if(NOT FERRY_WITH_CUDA OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
target_sources(ferry_exec PRIVATE ${sources})
target_link_libraries(ferry_exec PRIVATE m)
