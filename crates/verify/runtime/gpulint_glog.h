// Stands in for glog's header where that is not installed. FATAL and a failed CHECK abort, as they do there.
#pragma once
#include <cstdlib>
#include <iostream>
#include <sstream>

namespace gpulint {

struct LogLine {
  bool is_fatal;
  std::ostringstream text;
  ~LogLine() {
    std::cerr << text.str() << std::endl;
    if (is_fatal) std::abort();
  }
};

struct Logged {
  void operator&(const std::ostream&) const {}
};

}  // namespace gpulint

#define GPULINT_LOG(is_fatal, condition) \
  !(condition) ? (void)0 : ::gpulint::Logged() & ::gpulint::LogLine{is_fatal}.text.flush()
#define LOG_IF(level, condition) GPULINT_LOG(#level[0] == 'F', condition)
#define LOG(level) GPULINT_LOG(#level[0] == 'F', true)
#define PLOG LOG
#define DLOG LOG
#define LOG_FIRST_N(level, count) GPULINT_LOG(#level[0] == 'F', true)
#define LOG_EVERY_N LOG_FIRST_N
#define VLOG_IS_ON(level) false
#define VLOG(level) GPULINT_LOG(false, false)
#define CHECK(condition) GPULINT_LOG(true, !(condition))
#define DCHECK CHECK
#define LOG_ASSERT CHECK
#define CHECK_EQ(a, b) CHECK((a) == (b))
#define CHECK_NE(a, b) CHECK((a) != (b))
#define CHECK_LT(a, b) CHECK((a) < (b))
#define CHECK_LE(a, b) CHECK((a) <= (b))
#define CHECK_GT(a, b) CHECK((a) > (b))
#define CHECK_GE(a, b) CHECK((a) >= (b))
