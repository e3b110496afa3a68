if(regloo_has_libfabric)
  target_sources(regloo_objects PRIVATE
    endpoint.cc
    environment.cc
    errors.cc
    library.cc
    local_endpoints.cc
    nics.cc
    rail.cc
    rails.cc
    mover.cc
  )
  target_include_directories(regloo_objects SYSTEM PRIVATE ${REGLOO_LIBFABRIC_INCLUDE_DIR})
else()
  target_sources(regloo_objects PRIVATE absent.cc)
endif()
