# Every object of the library is built once, and goes into both the shared and the static one.
function(ferry_library_objects target)
    add_library(${target} OBJECT ${ARGN})
    target_include_directories(${target} PRIVATE . "${PROJECT_SOURCE_DIR}/include")
    target_compile_options(${target} PRIVATE -Wconversion -Wmissing-prototypes -fno-math-errno)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                               C_VISIBILITY_PRESET hidden)
    set(objects ${objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS api/*.c ops/*.c ops/*/*.c link/*.c engine/*.c engine/*/*.c plan/*.c stage/*.c trace/*.c
     backends/cpu/*.c backends/common/*.c kernel/*.c device/*.c io/*.c base/*.c common/*.c)
list(FILTER sources EXCLUDE REGEX "_tmpl\\.c$")
ferry_library_objects(ferry_core ${sources})
target_compile_options(ferry_core PRIVATE ${small_structs})

if(FERRY_WITH_CUDA)
    file(GLOB sources CONFIGURE_DEPENDS backends/cuda/*.c)
    target_sources(ferry_core PRIVATE ${sources})
    target_compile_definitions(ferry_core PRIVATE FERRY_WITH_CUDA)
    ferry_embed(ferry_core ferry_cuda_prelude backends/cuda/prelude.cu)
endif()

if(FERRY_WITH_OPENCL)
    find_path(FERRY_OPENCL_INCLUDE CL/cl.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
              PATH_SUFFIXES include)
    if(FERRY_OPENCL_INCLUDE)
        file(GLOB sources CONFIGURE_DEPENDS backends/opencl/*.c)
        target_sources(ferry_core PRIVATE ${sources})
        target_include_directories(ferry_core SYSTEM PRIVATE "${FERRY_OPENCL_INCLUDE}")
        target_compile_definitions(ferry_core PRIVATE FERRY_WITH_OPENCL)
        ferry_embed(ferry_core ferry_opencl_prelude backends/opencl/prelude.cl)
    else()
        message(STATUS "No OpenCL back end: its headers (opencl-c-headers) are missing")
    endif()
endif()

include(kernels.cmake)

# A folder with kernels or optional libraries of its own has a build.cmake, which may add to
# `objects` and `libraries`.
set(libraries Threads::Threads ${CMAKE_DL_LIBS} m)
file(GLOB_RECURSE parts CONFIGURE_DEPENDS build.cmake)
foreach(part IN LISTS parts)
    include(${part})
endforeach()

add_library(ferry SHARED ${objects})
add_library(ferry_static STATIC ${objects})
set_target_properties(ferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# Drivers and fork handlers keep pointers into the library, so it is never unloaded.
target_link_options(ferry PRIVATE LINKER:-z,nodelete)
foreach(target ferry ferry_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ferry LINKER_LANGUAGE C
                          LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                          ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
    target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
    target_link_libraries(${target} PRIVATE ${libraries})
endforeach()
set_target_properties(ferry_static PROPERTIES EXPORT_NAME static)
add_library(ferry::ferry ALIAS ferry)
add_library(ferry::static ALIAS ferry_static)
