find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(framework)
add_subdirectory(fuzz)
add_subdirectory(plugins/cpu)
add_subdirectory(plugins/mock)
add_subdirectory(plugins/sim)
add_subdirectory(plugins/vendor)
