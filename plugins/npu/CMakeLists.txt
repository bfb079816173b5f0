# The NPU plugin. Building it needs nothing of ONNX Runtime or of a vendor: both are loaded at run
# time, from the user's own install.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
yoke_ship_plugin(npu ${sources})
target_include_directories(yoke_npu SYSTEM PRIVATE ${PROTOZERO_INCLUDE})
target_link_libraries(yoke_npu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
