target_sources(regloo_objects PRIVATE
  ancestors.cc
  descriptor.cc
  host.cc
  linux.cc
  logging.cc
  mapped_memory.cc
  net/interfaces.cc
  net/socket.cc
  net/socket_address.cc
  net/socket_owner.cc
  poll_set.cc
  proof.cc
  shared_library.cc
  shared_memory.cc
  sysfs.cc
  thread.cc
)
