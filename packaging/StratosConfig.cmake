# find_package(Stratos) gives three targets:
#
#   Stratos::stratos          stratos.h, with the shared library
#   Stratos::stratos_static   stratos.h, with the static library
#   Stratos::mpi              mpi.h, with libmpi_abi

if(TARGET Stratos::stratos)
  return()
endif()

get_filename_component(_stratos_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Stratos::stratos SHARED IMPORTED)
set_target_properties(Stratos::stratos PROPERTIES
  IMPORTED_LOCATION "${_stratos_prefix}/lib/libstratos.so.0"
  IMPORTED_SONAME libstratos.so.0)

add_library(Stratos::stratos_static STATIC IMPORTED)
set_target_properties(Stratos::stratos_static PROPERTIES
  IMPORTED_LOCATION "${_stratos_prefix}/lib/libstratos.a"
  INTERFACE_LINK_LIBRARIES "pthread;dl;rt;m")

add_library(Stratos::mpi SHARED IMPORTED)
set_target_properties(Stratos::mpi PROPERTIES
  IMPORTED_LOCATION "${_stratos_prefix}/lib/libmpi_abi.so.1"
  IMPORTED_SONAME libmpi_abi.so.1)

set_target_properties(Stratos::stratos Stratos::stratos_static Stratos::mpi PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_stratos_prefix}/include")

unset(_stratos_prefix)
