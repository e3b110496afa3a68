target_sources(regloo_objects PRIVATE schedule.cc topology.cc)
