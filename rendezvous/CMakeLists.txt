target_sources(regloo_objects PRIVATE
  ancestors.cc
  backoff.cc
  file_store.cc
  hash_store.cc
  open_store.cc
  launcher.cc
  prefix_store.cc
  shared_directory.cc
  store.cc
  store_errors.cc
  store_url.cc
)
