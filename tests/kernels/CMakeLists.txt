regloo_add_tests(kernels_tests
  codec_test.cc fold_test.cc half_test.cc math_test.cc reduce_test.cc reference.cc types_test.cc)
