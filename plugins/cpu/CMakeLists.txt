# The CPU plugin. Its kernels are a library of their own, which the tests and benchmarks link too.
add_library(yoke_cpu_kernels STATIC
  kernels/attention.cpp
  kernels/convolution.cpp
  kernels/cpu.cpp
  kernels/filter_points.cpp
  kernels/fourier.cpp
  kernels/framing.cpp
  kernels/gguf.cpp
  kernels/lstm.cpp
  kernels/nest.cpp
  kernels/packing.cpp
  kernels/plain_product.cpp
  kernels/product.cpp
  kernels/recurrence.cpp
  kernels/resampling.cpp
  kernels/tapwise.cpp
  kernels/team.cpp
  kernels/winograd.cpp
  kernels/words.cpp)
target_include_directories(yoke_cpu_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(yoke_cpu_kernels PUBLIC yoke::plugin_sdk TBB::tbb)
target_link_libraries(yoke_cpu_kernels PRIVATE $<$<CONFIG:Debug>:hwy::hwy>)  # for its assertions

# Compiles the vector routines for one of Highway's targets. Highway enables the instructions
# function by function, so no -m flag can leak them into shared inline code. Only its headers are
# used: its library times the clock for milliseconds when it is loaded.
function(yoke_cpu_variant name target)
  add_library(yoke_cpu_${name} OBJECT simd/variant.cpp ${ARGN})
  target_compile_definitions(yoke_cpu_${name} PRIVATE
    YOKE_VARIANT=k${name} YOKE_NARROW=kNarrow${name}
    HWY_BASELINE_TARGETS=HWY_${target} HWY_COMPILE_ONLY_STATIC)
  target_compile_options(yoke_cpu_${name} PRIVATE -fno-math-errno)
  target_include_directories(yoke_cpu_${name} SYSTEM PRIVATE
    $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(yoke_cpu_${name} PRIVATE yoke::plugin_sdk)
  target_sources(yoke_cpu_kernels PRIVATE $<TARGET_OBJECTS:yoke_cpu_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  yoke_cpu_variant(Avx512 AVX3 simd/narrow.cpp)
  yoke_cpu_variant(Avx2 AVX2 simd/narrow.cpp)
  yoke_cpu_variant(Baseline SSSE3)
  # Prefetching for a write. A processor that lacks the instruction ignores it.
  foreach(target kernels Avx512 Avx2)
    target_compile_options(yoke_cpu_${target} PRIVATE -mprfchw)
  endforeach()
else()
  yoke_cpu_variant(Neon NEON simd/narrow.cpp)
  yoke_cpu_variant(Baseline SCALAR)
  # Its multiply-adds are two operations, which GCC would fuse in some loops and not in others.
  target_compile_options(yoke_cpu_Baseline PRIVATE -ffp-contract=off)
endif()

file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp program/*.cpp)
# These leave their loops over channels to the compiler, which vectorises them only at -O3.
set_source_files_properties(
  kernels/filter_points.cpp kernels/packing.cpp kernels/recurrence.cpp kernels/words.cpp
  ops/pool.cpp ops/sampling.cpp ops/unfold.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(plugin.cpp
  PROPERTIES COMPILE_DEFINITIONS YOKE_CPU_VERSION="${PROJECT_VERSION}")
yoke_ship_plugin(cpu plugin.cpp ${sources})
target_link_libraries(yoke_cpu PRIVATE yoke_cpu_kernels yoke_static_guards PkgConfig::re2)
