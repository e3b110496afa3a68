/* An average over all ranks, in C. Run it with `regloo run -n 4 -- ./first_c`. */

#include <regloo.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1 << 16 };

static void check(regloo_status status) {
  if (status != REGLOO_OK) {
    const int* culprits = NULL;
    const size_t count = regloo_error_ranks(&culprits);
    fprintf(stderr, "%s\n", regloo_error_message());
    for (size_t i = 0; i < count; i++) {
      fprintf(stderr, "Rank %d is at fault.\n", culprits[i]);
    }
    exit(EXIT_FAILURE);
  }
}

int main(void) {
  static float gradient[COUNT];
  regloo_context* world = NULL;
  check(regloo_connect(NULL, &world));
  for (int i = 0; i < COUNT; i++) {
    gradient[i] = (float)regloo_rank(world);
  }

  /* With a place for its work, a call returns at once. */
  regloo_options options = {.struct_size = sizeof options, .timeout_ms = 60000};
  regloo_work* work = NULL;
  check(regloo_allreduce(world, gradient, gradient, COUNT, REGLOO_FLOAT32, REGLOO_AVG, &options,
                         &work));
  check(regloo_work_wait(work));
  regloo_work_free(work);

  const float expected = (float)(regloo_size(world) - 1) / 2;
  printf("The average is %g.\n", gradient[COUNT - 1]);
  regloo_context_free(world);
  return gradient[COUNT - 1] == expected ? EXIT_SUCCESS : EXIT_FAILURE;
}
