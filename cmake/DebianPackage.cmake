# `cpack`: one Debian package of the library, its headers and the command.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "regloo maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION "Allreduce and the other collectives, across processes and machines.")
# Not the component that holds Gloo's names: those belong to libgloo-dev.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} regloo Unspecified /)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

if(NOT BUILD_SHARED_LIBS)
  # An archive leaves its dependencies to the program that links it.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libssl-dev)
  if(regloo_has_redis)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libhiredis-dev")
  endif()
endif()

# These are loaded on first use, so dpkg-shlibdeps does not see them.
set(suggestions "")
if(regloo_has_ibverbs)
  list(APPEND suggestions ibverbs-providers)
endif()
if(regloo_has_libfabric)
  list(APPEND suggestions libfabric1)
endif()
list(JOIN suggestions ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)

include(CPack)
