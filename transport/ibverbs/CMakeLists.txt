target_sources(regloo_objects PRIVATE absent.cc)
