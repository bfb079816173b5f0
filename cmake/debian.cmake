# The Debian package, which holds all that `cmake --install` does. scripts/package builds it.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION
  "The yoke command, libyoke with its C++ headers and CMake package, the CPU,
OpenCL and NPU plugins, and the SDK for writing others.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The yoke project" CACHE STRING "Who makes the Debian package")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS opencl-icd)
install(FILES LICENSE DESTINATION share/doc/yoke RENAME copyright COMPONENT documentation)
include(CPack)
