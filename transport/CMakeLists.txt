target_sources(regloo_objects PRIVATE
  shm/link.cc
  shm/pool.cc
  shm/segment.cc
  shm/transport.cc
  tcp/address.cc
  tcp/candidates.cc
  tcp/interfaces.cc
  tcp/link.cc
  tcp/listener.cc
  tcp/socket_address.cc
  tcp/transport.cc
  tls/credentials.cc
  tls/link.cc
  tls/transport.cc
  tls/wire.cc
)
