# A plugin on the kept header of ABI 1.0. It is given nothing of the SDK.
add_library(yoke_abi_1 MODULE plugin.c)
target_compile_options(yoke_abi_1 PRIVATE -std=c99 -pedantic)
set_target_properties(yoke_abi_1 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
