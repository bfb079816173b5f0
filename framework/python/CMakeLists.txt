# The Python package: the files of yoke/, and the extension that they call.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/yoke)

# A domain of its own keeps our exception translators away from other extensions.
nanobind_add_module(yoke_python NB_DOMAIN yoke NB_SUPPRESS_WARNINGS NOMINSIZE
  arrays.cpp cache.cpp calls.cpp devices.cpp model.cpp module.cpp operators.cpp quantize.cpp
  session.cpp tune.cpp)
target_compile_definitions(yoke_python PRIVATE YOKE_VERSION="${PROJECT_VERSION}")
target_link_libraries(yoke_python PRIVATE yoke::yoke fmt::fmt Python::NumPy)
set_target_properties(yoke_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

# In a wheel the package is the install prefix, with bin/ and lib/ inside it.
install(TARGETS yoke_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

# Links make <build>/python importable as it is, and keep it current as the sources change.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS yoke/*.py yoke/*.pyi yoke/py.typed yoke/ray)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
