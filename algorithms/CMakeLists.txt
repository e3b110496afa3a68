# verify/ is compiled into the programs that use it, not the library.
target_sources(regloo_objects PRIVATE
  catalog.cc
  collectives.cc
  hierarchical.cc
  hierarchical_blocks.cc
  layout.cc
  links.cc
  patterns/bruck.cc
  patterns/circulant.cc
  patterns/direct.cc
  patterns/doubling.cc
  patterns/ring.cc
  patterns/tree.cc
  patterns/two_shot_reduce.cc
  plan.cc
  pipelined_trees.cc
  schedule.cc
  segments.cc
  selection.cc
  topology.cc
)
