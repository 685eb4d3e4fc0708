# Finds what this configuration needs, and names all that is missing in one message.
set(missing_packages)

# Sets INGOT_<name>_INCLUDE_DIR. Headers alone suit any system, so a cross build may use the host's.
macro(ingot_need_header name header debian_package)
  find_path(INGOT_${name}_INCLUDE_DIR ${header} HINTS ENV VULKAN_SDK PATHS /usr/include
            PATH_SUFFIXES include include/volk CMAKE_FIND_ROOT_PATH_BOTH)
  if(NOT INGOT_${name}_INCLUDE_DIR)
    list(APPEND missing_packages ${debian_package})
  elseif(CMAKE_CROSSCOMPILING AND INGOT_${name}_INCLUDE_DIR STREQUAL /usr/include)
    add_compile_options(-idirafter/usr/include) # the host's C library is there too, and must not win
  else()
    include_directories(SYSTEM ${INGOT_${name}_INCLUDE_DIR})
  endif()
endmacro()

# Makes the target PkgConfig::<name>.
macro(ingot_need_module name module debian_package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
ingot_need_header(VULKAN vulkan/vulkan_core.h libvulkan-dev)
ingot_need_header(VOLK volk.c libvulkan-volk-dev)
ingot_need_header(XXHASH xxhash.h libxxhash-dev)

if(INGOT_PROGRAMS)
  find_package(PkgConfig QUIET)
  if(NOT PKG_CONFIG_FOUND)
    list(APPEND missing_packages pkg-config)
  endif()
  ingot_need_module(CURL libcurl>=7.85 libcurl4-openssl-dev)
  ingot_need_module(EDIT libedit libedit-dev)
  ingot_need_module(JANSSON jansson libjansson-dev)
  ingot_need_module(MICROHTTPD libmicrohttpd libmicrohttpd-dev)
  ingot_need_module(NETTLE nettle nettle-dev)
  ingot_need_module(PCRE2 libpcre2-8 libpcre2-dev)
  ingot_need_module(YAML yaml-0.1 libyaml-dev)
  ingot_need_header(SPIRV spirv/unified1/spirv.h spirv-headers)
  include(CheckLanguage)
  check_language(CXX) # SPIRV-Tools is a static C++ library.
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
  else()
    unset(CMAKE_CXX_COMPILER CACHE) # so that the next try looks again
    unset(CMAKE_CXX_COMPILER)
    list(APPEND missing_packages g++)
  endif()
  find_package(SPIRV-Tools QUIET)
  if(NOT SPIRV-Tools_FOUND)
    list(APPEND missing_packages spirv-tools)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Ingot needs libraries that were not found. On Debian or Ubuntu, install them with\n"
                      "  sudo apt-get install ${missing_packages}\n")
endif()
