# The plugins that ship with yoke. Each is installed beside its manifest.

# Builds a plugin into <folder> of the build tree. None needs libyoke, nor a run path to it.
function(yoke_add_plugin name folder)
  yoke_plugin_library(${name} ${ARGN})
  set_target_properties(yoke_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder} INSTALL_RPATH "")
endfunction()

function(yoke_ship_plugin name)
  yoke_add_plugin(${name} lib/yoke ${ARGN})
  set(manifest ${PROJECT_SOURCE_DIR}/configs/plugins/${name}.yaml)
  configure_file(${manifest} ${PROJECT_BINARY_DIR}/lib/yoke/${name}.yaml COPYONLY)
  install(TARGETS yoke_${name} DESTINATION lib/yoke COMPONENT runtime)
  install(FILES ${manifest} DESTINATION lib/yoke COMPONENT runtime)
endfunction()

add_subdirectory(cpu)
add_subdirectory(npu)
add_subdirectory(opencl)
