# The CMake package yoke_plugin_sdk: the headers that a plugin needs, and the one way to build one.
# This folder can be configured and installed alone.
cmake_minimum_required(VERSION 3.22)
if(NOT PROJECT_NAME)
  project(yoke_plugin_sdk NONE)
endif()

add_library(yoke_plugin_sdk INTERFACE)
add_library(yoke::plugin_sdk ALIAS yoke_plugin_sdk)
set_target_properties(yoke_plugin_sdk PROPERTIES EXPORT_NAME plugin_sdk)
target_include_directories(yoke_plugin_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
include(cmake/plugin_library.cmake)

# For yoke's own libraries, which must work in a forked child. It is not installed.
add_library(yoke_static_guards INTERFACE)
target_sources(yoke_static_guards INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/static_guards.cpp)
target_link_options(yoke_static_guards INTERFACE LINKER:--wrap=__cxa_guard_acquire)

# The package's version is the ABI's.
file(STRINGS include/yoke_plugin.h defines REGEX "#define YOKE_ABI_M")
string(REGEX REPLACE "[^0-9]+([0-9]+)[^0-9]+([0-9]+)" "\\1.\\2" abi "${defines}")
include(CMakePackageConfigHelpers)
set(version ${CMAKE_CURRENT_BINARY_DIR}/yoke_plugin_sdk-config-version.cmake)
write_basic_package_version_file(${version}
  VERSION ${abi} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

set(package share/cmake/yoke_plugin_sdk)
install(TARGETS yoke_plugin_sdk EXPORT targets)
install(EXPORT targets NAMESPACE yoke:: DESTINATION ${package} COMPONENT sdk)
install(DIRECTORY cmake/ DESTINATION ${package} COMPONENT sdk)
install(FILES ${version} DESTINATION ${package} COMPONENT sdk)
install(DIRECTORY include/ DESTINATION include COMPONENT sdk)
install(DIRECTORY example template DESTINATION share/yoke COMPONENT sdk)
