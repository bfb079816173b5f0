add_executable(yoke_cpu_tests
  map_test.cpp narrow_test.cpp product_test.cpp
  rows_test.cpp sequence_test.cpp team_test.cpp window_test.cpp)
target_link_libraries(yoke_cpu_tests PRIVATE yoke_cpu_kernels GTest::gtest_main)
gtest_discover_tests(yoke_cpu_tests DISCOVERY_MODE PRE_TEST)
