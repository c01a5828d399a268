// Stands in for GoogleTest's header, so that one test can be run again and again with no framework to link.
// A failed ASSERT returns and a failed EXPECT goes on, as they do there. GPULINT_TEST names the test.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>
#include <iostream>
#include <limits>
#include <memory>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include "gpulint_harness.h"

#define GPULINT_GTEST
#ifndef GPULINT_TEST
#define GPULINT_TEST ""
#endif

// Old versions of GoogleTest supplied these.
namespace std::tr1 {
using std::get;
using std::make_tuple;
using std::tuple;
}  // namespace std::tr1

namespace testing {

using std::get;
using std::make_tuple;
using std::tuple;

namespace internal {}

struct Test {
  virtual ~Test() {}
  virtual void SetUp() {}
  virtual void TearDown() {}
  virtual void TestBody() {}
  static void SetUpTestSuite() {}
  static void SetUpTestCase() {}
  static bool HasFailure() { return false; }
  static bool HasFatalFailure() { return false; }
  static bool IsSkipped() { return false; }
};

template <class T>
struct WithParamInterface {
  using ParamType = T;
  static const T& GetParam();
};

template <class T>
struct TestWithParam : Test, WithParamInterface<T> {};

struct AssertionResult {
  bool success;
  explicit AssertionResult(bool success = true) : success(success) {}
  explicit operator bool() const { return success; }
  template <class T>
  AssertionResult& operator<<(const T&) {
    return *this;
  }
  AssertionResult& operator<<(std::ostream& (*)(std::ostream&)) { return *this; }
};
using Message = AssertionResult;
inline AssertionResult AssertionSuccess() { return AssertionResult(true); }
inline AssertionResult AssertionFailure() { return AssertionResult(false); }

template <class First, class...>
struct Types {
  using Type = First;
};
template <class T>
struct FirstType : Types<T> {};
template <class... Listed>
struct FirstType<Types<Listed...>> : Types<Listed...> {};

inline void InitGoogleTest(...) {}

}  // namespace testing

namespace gpulint {

struct Reported {
  void operator=(const testing::AssertionResult&) const {}
};

inline void (*test)() = [] { give_up("stuck", "the test was not compiled in"); };

constexpr bool same(const char* a, const char* b) { return *a == *b && (!*a || same(a + 1, b + 1)); }

// Only the wanted test is ever referred to, so the others need not link.
template <class Case, bool kWanted>
bool offer_test() {
  if constexpr (kWanted)
    test = [] {
      if (round_number == 0) Case::SetUpTestSuite(), Case::SetUpTestCase();
      std::unique_ptr<testing::Test> it(new Case);
      it->SetUp();
      it->TestBody();
      it->TearDown();
    };
  return true;
}

template <class Error, class Work>
bool throws_a(Work work) {
  try {
    work();
  } catch (const Error&) {
    return true;
  } catch (...) {
  }
  return false;
}

}  // namespace gpulint

#define GPULINT_OFFER(suite, name, ...) \
  static bool suite##_##name##_offered =      \
      gpulint::offer_test<__VA_ARGS__, gpulint::same(#suite "." #name, GPULINT_TEST)>();
#define GPULINT_CASE(suite, name, Base)      \
  struct suite##_##name##_Test : Base {      \
    using Base::SetUpTestSuite;              \
    using Base::SetUpTestCase;               \
    void TestBody() override;                \
  };                                         \
  GPULINT_OFFER(suite, name, suite##_##name##_Test) \
  void suite##_##name##_Test::TestBody()
#define TEST(suite, name) GPULINT_CASE(suite, name, testing::Test)
#define TEST_F(suite, name) GPULINT_CASE(suite, name, suite)
#define TEST_P TEST_F
#define TYPED_TEST_SUITE(suite, List, ...) using suite##_Type = typename testing::FirstType<List>::Type
#define TYPED_TEST_CASE TYPED_TEST_SUITE
#define TYPED_TEST(suite, name)                                \
  template <class TypeParam>                                   \
  struct suite##_##name##_Test : suite<TypeParam> {            \
    using TestFixture = suite<TypeParam>;                      \
    void TestBody() override;                                  \
  };                                                           \
  GPULINT_OFFER(suite, name, suite##_##name##_Test<suite##_Type>) \
  template <class TypeParam>                                   \
  void suite##_##name##_Test<TypeParam>::TestBody()
#define INSTANTIATE_TEST_SUITE_P(...) static_assert(true)
#define INSTANTIATE_TEST_CASE_P INSTANTIATE_TEST_SUITE_P
#define FRIEND_TEST(suite, name) friend struct suite##_##name##_Test
#define RUN_ALL_TESTS() 0
#define SCOPED_TRACE(...) (void)0

#define ADD_FAILURE() gpulint::Reported() = testing::AssertionResult()
#define SUCCEED ADD_FAILURE
#define FAIL() return ADD_FAILURE()
#define GTEST_SKIP FAIL
#define GTEST_FAIL FAIL
#define GPULINT_CHECK(failure, ...) switch (0) default: if (__VA_ARGS__); else failure()
#define EXPECT_TRUE(...) GPULINT_CHECK(ADD_FAILURE, (__VA_ARGS__))
#define ASSERT_TRUE(...) GPULINT_CHECK(FAIL, (__VA_ARGS__))
#define GPULINT_NEAR(a, b, error) (std::fabs(double(a) - double(b)) <= (error))
#define GPULINT_THROWS(Error, ...) gpulint::throws_a<Error>([&] { __VA_ARGS__; })

#define EXPECT_FALSE(...) EXPECT_TRUE(!(__VA_ARGS__))
#define EXPECT_EQ(a, b) EXPECT_TRUE((a) == (b))
#define EXPECT_NE(a, b) EXPECT_TRUE((a) != (b))
#define EXPECT_LT(a, b) EXPECT_TRUE((a) < (b))
#define EXPECT_LE(a, b) EXPECT_TRUE((a) <= (b))
#define EXPECT_GT(a, b) EXPECT_TRUE((a) > (b))
#define EXPECT_GE(a, b) EXPECT_TRUE((a) >= (b))
#define EXPECT_STREQ(a, b) EXPECT_TRUE(std::strcmp(a, b) == 0)
#define EXPECT_NEAR(a, b, error) EXPECT_TRUE(GPULINT_NEAR(a, b, error))
#define EXPECT_FLOAT_EQ(a, b) EXPECT_NEAR(a, b, 5e-7 * std::fabs(double(b)))
#define EXPECT_DOUBLE_EQ(a, b) EXPECT_NEAR(a, b, 9e-16 * std::fabs(double(b)))
#define EXPECT_THROW(statement, Error) EXPECT_TRUE(GPULINT_THROWS(Error, statement))
#define EXPECT_NO_THROW(...) EXPECT_TRUE([&] { try { __VA_ARGS__; } catch (...) { return false; } return true; }())

#define ASSERT_FALSE(...) ASSERT_TRUE(!(__VA_ARGS__))
#define ASSERT_EQ(a, b) ASSERT_TRUE((a) == (b))
#define ASSERT_NE(a, b) ASSERT_TRUE((a) != (b))
#define ASSERT_LT(a, b) ASSERT_TRUE((a) < (b))
#define ASSERT_LE(a, b) ASSERT_TRUE((a) <= (b))
#define ASSERT_GT(a, b) ASSERT_TRUE((a) > (b))
#define ASSERT_GE(a, b) ASSERT_TRUE((a) >= (b))
#define ASSERT_STREQ(a, b) ASSERT_TRUE(std::strcmp(a, b) == 0)
#define ASSERT_NEAR(a, b, error) ASSERT_TRUE(GPULINT_NEAR(a, b, error))
#define ASSERT_FLOAT_EQ(a, b) ASSERT_NEAR(a, b, 5e-7 * std::fabs(double(b)))
#define ASSERT_DOUBLE_EQ(a, b) ASSERT_NEAR(a, b, 9e-16 * std::fabs(double(b)))
#define ASSERT_THROW(statement, Error) ASSERT_TRUE(GPULINT_THROWS(Error, statement))
#define ASSERT_NO_THROW(...) ASSERT_TRUE([&] { try { __VA_ARGS__; } catch (...) { return false; } return true; }())
