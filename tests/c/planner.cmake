foreach(name model profile plan failover staging)
    ferry_test_program(test_${name} SOURCES test_${name}.c LIBRARIES ferry_test_support)
endforeach()
target_sources(test_profile PRIVATE ../fake/scratch.c)
foreach(name plan failover staging)
    target_sources(test_${name} PRIVATE planner/disguise.c)
endforeach()

ferry_test_on(cpu PROGRAMS model profile WRAPPER "${with_opencl}" none LABELS cpu)
ferry_test_on(pocl PROGRAMS plan failover staging WRAPPER "${with_opencl}" pocl LABELS pocl
              ENVIRONMENT FERRY_TEST_DEVICES=opencl:0)
foreach(backend cuda opencl)
    ferry_test_on(gpu-${backend} PROGRAMS plan failover staging LABELS gpu
                  ENVIRONMENT FERRY_TEST_DEVICES=gpu@${backend})
endforeach()
