target_sources(regloo_objects PRIVATE
  shm/link.cc
  shm/pool.cc
  shm/segment.cc
  shm/transport.cc
  tcp/address.cc
  tcp/link.cc
  tcp/transport.cc
)
