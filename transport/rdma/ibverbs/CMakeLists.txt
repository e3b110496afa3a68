if(regloo_has_ibverbs)
  target_include_directories(regloo_objects SYSTEM PUBLIC ${REGLOO_IBVERBS_INCLUDE_DIR})
  target_sources(regloo_objects PRIVATE
    library.cc
    nic.cc
    ports.cc
    queue_pair.cc
    rails.cc
    regions.cc
    rma_queue_pair.cc
    statuses.cc
  )
else()
  target_sources(regloo_objects PRIVATE absent.cc)
endif()
