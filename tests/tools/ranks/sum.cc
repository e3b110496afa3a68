// A rank for any launcher. It connects several times, and prints "RANK/SIZE SUM_OF_RANKS".

#include <iostream>

#include "gloo/connect.h"

int main() try {
  std::string line;
  for (int round = 0; round < 3; round++) {
    const auto world = gloo::connect();
    int sum = world->rank;
    world->allreduce(&sum, 1);
    line = gloo::MakeString(world->rank, "/", world->size, " ", sum, "\n");
  }
  std::cout << line;
  return 0;
} catch (const std::exception& error) {
  std::cerr << gloo::MakeString(error.what(), "\n");
  return 1;
}
