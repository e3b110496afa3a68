#include "common/list.h"

#include <gtest/gtest.h>

#include <string>

namespace regloo {
namespace {

struct Item {
  char name;
  Hook<Item> hook{this};
};

class ListOfThree : public testing::Test {
 protected:
  ListOfThree() {
    for (Item* item : {&a_, &b_, &c_}) {
      list_.pushBack(item->hook);
    }
  }

  static std::string namesIn(const List<Item>& list) {
    std::string names;
    list.forEach([&](const Item& item) { names += item.name; });
    return names;
  }

  Item a_{'a'};
  Item b_{'b'};
  Item c_{'c'};
  List<Item> list_;
};

TEST_F(ListOfThree, IsAQueueThatHoldsEachItemOnce) {
  list_.pushBack(a_.hook);
  EXPECT_EQ(namesIn(list_), "abc");
  EXPECT_EQ(&list_.back(), &c_);
  EXPECT_EQ(&list_.popFront(), &a_);
  EXPECT_FALSE(a_.hook.linked());
  list_.pushBack(a_.hook);
  EXPECT_EQ(namesIn(list_), "bca");
}

TEST_F(ListOfThree, LosesAnItemThatIsDestroyed) {
  {
    Item passing{'d'};
    list_.pushBack(passing.hook);
    EXPECT_EQ(namesIn(list_), "abcd");
  }
  EXPECT_EQ(namesIn(list_), "abc");
}

TEST_F(ListOfThree, MovesWholeToAnother) {
  List<Item> other;
  other.take(list_);
  EXPECT_TRUE(list_.empty());
  b_.hook.unlink();
  EXPECT_EQ(namesIn(other), "ac");
}

TEST_F(ListOfThree, LetsAVisitorUnlinkItsItemAndAppend) {
  Item late{'d'};
  std::string visited;
  list_.forEach([&](Item& item) {
    visited += item.name;
    if (&item == &c_) {
      list_.pushBack(late.hook);
    }
    if (&item != &b_) {
      item.hook.unlink();
    }
  });
  EXPECT_EQ(visited, "abcd");
  EXPECT_EQ(namesIn(list_), "b");
}

}  // namespace
}  // namespace regloo
