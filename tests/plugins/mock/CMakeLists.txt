# The mock, and forms of it that the host must refuse.
foreach(name mock mock_future mock_no_entry mock_unresolved)
  yoke_add_plugin(${name} tests mock.c)
  target_link_libraries(yoke_${name} PRIVATE Threads::Threads)
  set_target_properties(yoke_${name} PROPERTIES C_STANDARD 99)
endforeach()
target_compile_definitions(yoke_mock_future PRIVATE MOCK_ABI_MAJOR=99)
target_compile_definitions(yoke_mock_no_entry PRIVATE yoke_plugin_entry=something_else)
target_compile_definitions(yoke_mock_unresolved PRIVATE pthread_detach=vendor_runtime_detach)

yoke_add_plugin(acme tests acme.cpp)

foreach(opset 18 29)
  yoke_add_plugin(scribe_${opset} tests scribe.c)
  target_compile_definitions(yoke_scribe_${opset} PRIVATE SCRIBE_OPSET=${opset})
endforeach()

# The SDK's two starting points, and the first of them with faults for the conformance suite to find.
set(sdk ${PROJECT_SOURCE_DIR}/plugin_sdk)
yoke_add_plugin(example tests ${sdk}/example/example.c)
target_compile_options(yoke_example PRIVATE -std=c99 -pedantic)
yoke_add_plugin(template tests ${sdk}/template/kernels.cpp ${sdk}/template/plugin.cpp)
yoke_add_plugin(faulty tests faulty.cpp ${sdk}/example/example.c)
target_compile_definitions(yoke_faulty PRIVATE
  $<$<COMPILE_LANGUAGE:C>:yoke_plugin_entry=sound_plugin>)

add_library(yoke_killer MODULE killer.c)
target_link_libraries(yoke_killer PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(yoke_killer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
