# Finds the libraries that yoke is built on, and names all that are missing in one message.
# scripts/libraries reads Debian's names from this file.

set(missing "")
macro(yoke_need debian_package found)
  if(NOT ${found})
    list(APPEND missing ${debian_package})
  endif()
endmacro()

find_package(Boost 1.74 CONFIG QUIET)
yoke_need(libboost-dev Boost_FOUND)
find_package(CLI11 QUIET)
yoke_need(libcli11-dev CLI11_FOUND)
find_package(fmt QUIET)
yoke_need(libfmt-dev fmt_FOUND)
find_package(hwy QUIET)
yoke_need(libhwy-dev hwy_FOUND)
find_package(nlohmann_json QUIET)
yoke_need(nlohmann-json3-dev nlohmann_json_FOUND)
find_package(TBB QUIET)
yoke_need(libtbb-dev TBB_FOUND)
find_package(yaml-cpp QUIET)
yoke_need(libyaml-cpp-dev yaml-cpp_FOUND)
find_path(PROTOZERO_INCLUDE protozero/pbf_reader.hpp)
yoke_need(libprotozero-dev PROTOZERO_INCLUDE)

find_package(PkgConfig QUIET)
yoke_need(pkg-config PKG_CONFIG_FOUND)
pkg_check_modules(libexif QUIET IMPORTED_TARGET libexif)
yoke_need(libexif-dev libexif_FOUND)
pkg_check_modules(libjpeg QUIET IMPORTED_TARGET libjpeg)
yoke_need(libjpeg-dev libjpeg_FOUND)
pkg_check_modules(libzip QUIET IMPORTED_TARGET libzip)
yoke_need(libzip-dev libzip_FOUND)
pkg_check_modules(re2 QUIET IMPORTED_TARGET re2)
yoke_need(libre2-dev re2_FOUND)
pkg_check_modules(stb QUIET IMPORTED_TARGET stb)
yoke_need(libstb-dev stb_FOUND)
pkg_check_modules(xxhash QUIET IMPORTED_TARGET libxxhash)
yoke_need(libxxhash-dev xxhash_FOUND)

if(YOKE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  yoke_need(python3-dev Python_Development.Module_FOUND)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR
    "Building yoke needs libraries that were not found. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${missing}\n"
    "Elsewhere, install their likes, or name their prefix in CMAKE_PREFIX_PATH.")
endif()

find_package(Threads REQUIRED)
