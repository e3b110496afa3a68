target_sources(regloo_objects PRIVATE
  backoff.cc
  file_store.cc
  hash_store.cc
  open_store.cc
  prefix_store.cc
  shared_directory.cc
  store.cc
  store_errors.cc
  store_url.cc
)
