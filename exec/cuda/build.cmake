if(NOT FERRY_WITH_CUDA OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
target_sources(ferry_exec PRIVATE ${sources})
# A preloaded library can reach its thread-local data without a call, which a tiny copy would feel.
target_compile_options(ferry_exec PRIVATE -ftls-model=initial-exec)
# Its wrappers take in the functions of several files.
include(CheckIPOSupported)
check_ipo_supported(RESULT joins_files LANGUAGES C)
set_target_properties(ferry_exec PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${joins_files})
target_compile_options(ferry_exec PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(ferry_exec PRIVATE m)
