# The Python package. A plain build leaves it importable from build/python. It uses the stable ABI,
# so one build serves every CPython from 3.11 on.
if(SKBUILD OR FERRY_BUILD_PYTHON)
    set(required REQUIRED)
endif()
find_package(Python 3.11 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
    message(STATUS "No Python package: it needs Python 3.11 or later, and its headers (python3-dev)")
    return()
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/ferry")
file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(ferry_python MODULE ${sources})
set_target_properties(ferry_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY "${package}" C_VISIBILITY_PRESET hidden)
target_include_directories(ferry_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
# A type's slots hold functions as void pointers, which ISO C forbids.
target_compile_options(ferry_python PRIVATE -Wconversion -Wmissing-prototypes -Wno-pedantic)
target_compile_options(ferry_python PRIVATE ${small_structs})
target_link_libraries(ferry_python PRIVATE ferry_static)
# Its copy of the library must not mix with a libferry.so in the same process.
target_link_options(ferry_python PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
    install(TARGETS ferry_python DESTINATION ferry)
    install(FILES pytest_ferry.py DESTINATION .)
    install(TARGETS ferry_cli DESTINATION "${SKBUILD_SCRIPTS_DIR}")
    return()
endif()

file(MAKE_DIRECTORY "${package}/torch")
set(folder "${CMAKE_CURRENT_SOURCE_DIR}/ferry")
file(GLOB_RECURSE modules RELATIVE "${folder}" CONFIGURE_DEPENDS ferry/*.py ferry/*.pyi ferry/py.typed)
foreach(module IN LISTS modules)
    file(CREATE_LINK "${folder}/${module}" "${package}/${module}" SYMBOLIC COPY_ON_ERROR)
endforeach()
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/pytest_ferry.py"
     "${CMAKE_CURRENT_BINARY_DIR}/pytest_ferry.py" SYMBOLIC COPY_ON_ERROR)
