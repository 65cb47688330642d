# Built-in kernels: as text for devices, and compiled per type and instruction set for the CPU.
ferry_embed(ferry_core ferry_gather_args_source stream/gather_args.h)
ferry_embed(ferry_core ferry_gather_source stream/gather.kernel)
ferry_embed(ferry_core ferry_record_source ops/reduce/record.h)
ferry_embed(ferry_core ferry_element_source ops/reduce/element.h)
ferry_embed(ferry_core ferry_reduce_source ops/reduce/reduce.kernel)

set(isas BASELINE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    list(APPEND isas AVX2 AVX512)
    set(flags_AVX2 -mavx2 -mf16c)
    set(flags_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c -mprefer-vector-width=512)
endif()
# Instrumented code does not vectorise, and is very slow to optimise.
if(FERRY_SANITIZE)
    set(level -O1)
else()
    # Narrower copies of each loop for its last few elements would double the compile time.
    set(level -O3 $<$<C_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0>)
endif()
foreach(isa IN LISTS isas)
    foreach(type RANGE 1 13)
        set(target ferry_reduce_${isa}_${type})
        ferry_library_objects(${target} ops/reduce/cpu_tmpl.c)
        target_compile_definitions(${target} PRIVATE FERRY_ISA=${isa} FERRY_ELEM=${type})
        target_compile_options(${target} PRIVATE ${level} -fno-strict-aliasing -fno-trapping-math
                               ${flags_${isa}})
    endforeach()
endforeach()
