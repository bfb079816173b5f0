# One program for the framework's tests, which may reach its private headers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(yoke_tests ${sources} environment.cpp ../plugin_sdk/arena_test.cpp)
target_include_directories(yoke_tests PRIVATE ${PROJECT_SOURCE_DIR}/framework)
target_compile_definitions(yoke_tests PRIVATE
  YOKE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" YOKE_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(yoke_tests PRIVATE yoke::yoke yoke::plugin_sdk yoke_static_guards GTest::gmock_main)
add_dependencies(yoke_tests yoke_cpu yoke_list yoke_sim yoke_sim_shared)
gtest_discover_tests(yoke_tests DISCOVERY_MODE PRE_TEST)
