if(regloo_has_ibverbs)
  target_include_directories(regloo_objects SYSTEM PUBLIC ${REGLOO_IBVERBS_INCLUDE_DIR})
  target_sources(regloo_objects PRIVATE
    card.cc
    rma_queue_pair.cc
    library.cc
    ports.cc
    queue_pair.cc
    rails.cc
    regions.cc
    statuses.cc
  )
else()
  target_sources(regloo_objects PRIVATE absent.cc)
endif()
