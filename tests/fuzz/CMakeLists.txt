# A program yoke_fuzz_<name> from each <name>.cpp. libFuzzer drives it where libyoke reports its
# coverage, and frame/driver.cpp elsewhere.
add_library(yoke_fuzz_frame OBJECT frame/harness.cpp)
target_include_directories(yoke_fuzz_frame PUBLIC ${PROJECT_SOURCE_DIR}/framework)
target_link_libraries(yoke_fuzz_frame PUBLIC yoke::yoke yoke::plugin_sdk fmt::fmt)
if(YOKE_FRAMEWORK_OPTIONS MATCHES "fuzzer")
  target_compile_options(yoke_fuzz_frame INTERFACE -fsanitize=fuzzer)
  target_link_options(yoke_fuzz_frame INTERFACE -fsanitize=fuzzer)
else()
  target_sources(yoke_fuzz_frame PRIVATE frame/driver.cpp)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(yoke_fuzz_${name} ${source})
  target_link_libraries(yoke_fuzz_${name} PRIVATE yoke_fuzz_frame)
endforeach()
