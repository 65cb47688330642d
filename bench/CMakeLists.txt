# The benchmarks see only the public API. README.md describes the method.
include(CheckCCompilerFlag)

# Baselines and checks are tuned for the machine that builds them, whatever the build type.
add_compile_options(-O3)
check_c_compiler_flag(-march=native FERRY_HAVE_MARCH_NATIVE)
if(FERRY_HAVE_MARCH_NATIVE)
    add_compile_options(-march=native)
endif()

add_library(bench_support STATIC
    support/args.c support/fail.c support/first.c support/observe.c support/pattern.c
    support/race.c support/table.c support/team.c support/values.c cpu/read.c cpu/wave.c gpu/api.c
    gpu/exchange.c gpu/gpu.c gpu/move.c)
target_include_directories(bench_support PUBLIC .)
target_link_libraries(bench_support PUBLIC ferry::ferry Threads::Threads ${CMAKE_DL_LIBS} m)

find_package(CUDAToolkit QUIET)

# Adds the baseline for one device API. Its driver is opened at run time, so the header is enough.
function(ferry_bench_api api header)
    string(TOUPPER ${api} upper)
    find_path(FERRY_BENCH_${upper}_INCLUDE ${header} HINTS ${ARGN} ENV CUDA_HOME
              PATHS /usr/local/cuda PATH_SUFFIXES include)
    if(FERRY_WITH_${upper} AND FERRY_BENCH_${upper}_INCLUDE)
        target_sources(bench_support PRIVATE gpu/${api}.c)
        target_include_directories(bench_support SYSTEM PRIVATE "${FERRY_BENCH_${upper}_INCLUDE}")
        target_compile_definitions(bench_support PRIVATE BENCH_WITH_${upper})
    else()
        message(STATUS "No ${api} benchmarks: they need that back end and ${header}")
    endif()
endfunction()
ferry_bench_api(cuda cuda.h ${CUDAToolkit_INCLUDE_DIRS})
ferry_bench_api(opencl CL/cl.h)

foreach(source transfer sizes arrays conditions cpu_sum map first_map)
    string(REPLACE _ - name ${source})
    add_executable(bench_${source} ${source}.c)
    target_link_libraries(bench_${source} PRIVATE bench_support)
    set_target_properties(bench_${source} PROPERTIES OUTPUT_NAME ${name})
endforeach()
add_dependencies(bench_map bench_first_map)

# Each further subject builds its own programs.
file(GLOB subjects CONFIGURE_DEPENDS *.cmake)
foreach(subject IN LISTS subjects)
    include(${subject})
endforeach()
