cmake_minimum_required(VERSION 3.22)
project(yoke VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Runs ONNX models on CPUs and accelerators, alone or together")

option(YOKE_TESTS "Build the tests and benchmarks" OFF)
option(YOKE_PYTHON "Build the Python extension" OFF)
option(YOKE_WERROR "Treat warnings as errors" OFF)
set(YOKE_FRAMEWORK_OPTIONS "" CACHE STRING "Compiler options for the framework, but not the plugins")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # False reports: inside std::string in GCC 12 (bug 105329), and for any call with a temporary in 13.
  add_compile_options(-Wno-restrict -Wno-dangling-reference)
endif()
if(YOKE_WERROR)
  add_compile_options(-Werror)
endif()

# With relative paths, ccache serves any build/<name> of any copy of the sources, such as pip's.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# The build tree is laid out like an install: bin/yoke, lib/libyoke.so and lib/yoke/<plugins>.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# So it takes an install's run paths. Otherwise CMake leaves room for those in the form of empty
# entries, and the loader takes an empty entry for the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/libraries.cmake)
add_subdirectory(plugin_sdk)
add_subdirectory(plugins)
add_subdirectory(framework)
if(YOKE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples/cpp)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
endif()
