# scripts/fuzz links the same targets with libfuzzer.cc instead of fuzz_test.cc.
regloo_add_tests(fuzz_tests fabric.cc formats.cc frames.cc fuzz_test.cc handshake.cc site.cc
  striped.cc)
