if(regloo_has_libfabric)
  target_sources(regloo_objects PRIVATE
    cards.cc
    endpoint.cc
    environment.cc
    errors.cc
    local_endpoints.cc
    library.cc
    rail.cc
    rails.cc
    writer.cc
  )
  target_include_directories(regloo_objects SYSTEM PRIVATE ${REGLOO_LIBFABRIC_INCLUDE_DIR})
else()
  target_sources(regloo_objects PRIVATE absent.cc)
endif()
