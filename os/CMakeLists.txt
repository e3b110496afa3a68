target_sources(regloo_objects PRIVATE
  descriptor.cc
  host.cc
  linux.cc
  logging.cc
  mapped_memory.cc
  proof.cc
  shared_library.cc
  socket_address.cc
  sysfs.cc
  thread.cc
)
