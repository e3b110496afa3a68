target_sources(regloo_objects PRIVATE
  algorithm.cc
  bound_buffer.cc
  cards.cc
  connect.cc
  context.cc
  device.cc
  functions.cc
  local_buffers.cc
  options.cc
  pair.cc
  prepared_call.cc
  rendezvous_context.cc
  transport_context.cc
  transport_defaults.cc
  unbound_buffer.cc
  work.cc
)
