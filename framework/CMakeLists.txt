# libyoke. Each folder includes only those listed before it.
add_compile_options(${YOKE_FRAMEWORK_OPTIONS})

set(sources)
foreach(folder storage tensor graph ops formats passes devices model scheduler runtime quantizer
               tuner)
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(APPEND sources ${found})
endforeach()

add_library(yoke SHARED ${sources})
set_property(SOURCE devices/cache.cpp PROPERTY COMPILE_DEFINITIONS YOKE_VERSION="${PROJECT_VERSION}")
add_library(yoke::yoke ALIAS yoke)
# Until 1.0, each minor version has a C++ ABI of its own.
set_target_properties(yoke PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH "")
target_compile_features(yoke PUBLIC cxx_std_20)
target_compile_options(yoke PRIVATE -fno-semantic-interposition)
target_link_options(yoke PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(yoke
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE .)
target_include_directories(yoke SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
target_link_libraries(yoke PRIVATE
  yoke::plugin_sdk yoke_static_guards Boost::headers fmt::fmt nlohmann_json::nlohmann_json yaml-cpp TBB::tbb
  PkgConfig::libexif PkgConfig::libjpeg PkgConfig::stb PkgConfig::libzip PkgConfig::xxhash
  ${CMAKE_DL_LIBS})
install(TARGETS yoke EXPORT yoke
  LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
install(FILES ../configs/deployment.schema.json DESTINATION share/yoke COMPONENT runtime)

# The CMake package. The public headers include no other library's, so it has nothing to find.
include(CMakePackageConfigHelpers)
set(version ${CMAKE_CURRENT_BINARY_DIR}/yokeConfigVersion.cmake)
write_basic_package_version_file(${version} COMPATIBILITY SameMinorVersion)
install(EXPORT yoke NAMESPACE yoke:: FILE yokeConfig.cmake
  DESTINATION lib/cmake/yoke COMPONENT development)
install(FILES ${version} DESTINATION lib/cmake/yoke COMPONENT development)
install(DIRECTORY include/ DESTINATION include COMPONENT development)

# A program that libyoke starts to keep a plugin out of the user's process. It is installed beside
# the plugins, and may reach libyoke's private headers.
function(yoke_add_helper name)
  add_executable(yoke_${name} ${ARGN})
  target_include_directories(yoke_${name} PRIVATE ${PROJECT_SOURCE_DIR}/framework)
  target_link_libraries(yoke_${name} PRIVATE yoke::yoke yoke::plugin_sdk fmt::fmt)
  set_target_properties(yoke_${name} PROPERTIES OUTPUT_NAME yoke-${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/yoke INSTALL_RPATH "$ORIGIN/..")
  install(TARGETS yoke_${name} DESTINATION lib/yoke COMPONENT runtime)
endfunction()
yoke_add_helper(list lister/main.cpp)
file(GLOB suite CONFIGURE_DEPENDS conformance/*.cpp)
yoke_add_helper(check ${suite})

add_subdirectory(cli)
add_dependencies(yoke_cli yoke_list)
if(YOKE_PYTHON)
  add_subdirectory(python)
  add_dependencies(yoke_python yoke_list)
endif()
