# verify/ is compiled into the programs that use it, not the library.
set(sources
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
target_sources(regloo_objects PRIVATE ${sources})

# Their tests build a great many schedules, so a sanitized build optimises these too.
if(REGLOO_SANITIZE MATCHES address)
  set_source_files_properties(${sources} TARGET_DIRECTORY regloo_objects
                              PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
endif()
