# The checker and the simulator are compiled into the programs that use them, not the library.
target_sources(regloo_objects PRIVATE
  bruck.cc catalog.cc circulant.cc collectives.cc direct.cc doubling.cc hierarchical.cc
  hierarchical_blocks.cc layout.cc links.cc plan.cc relay.cc ring.cc schedule.cc segments.cc
  selection.cc topology.cc tree.cc two_shot_reduce.cc)
