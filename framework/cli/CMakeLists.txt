# The `yoke` program, on the public API alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(yoke_cli ${sources})
set_target_properties(yoke_cli PROPERTIES OUTPUT_NAME yoke)
target_compile_definitions(yoke_cli PRIVATE YOKE_VERSION="${PROJECT_VERSION}")
target_link_libraries(yoke_cli PRIVATE
  yoke::yoke Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
install(TARGETS yoke_cli DESTINATION bin COMPONENT runtime)
