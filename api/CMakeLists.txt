target_sources(regloo_objects PRIVATE
  allreduce.cc
  barrier.cc
  bound_buffer.cc
  connect.cc
  context.cc
  device.cc
  local_buffers.cc
  options.cc
  pair.cc
  rendezvous_context.cc
  transport_context.cc
  transport_defaults.cc
  unbound_buffer.cc
  work.cc
)
