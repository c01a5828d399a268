// See gpulint_slice.h. This file knows no back end, so it is compiled once.
#include "gpulint_slice.h"

#include <climits>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace slice {

struct Cell {
  Value* value;
};

struct Value {
  long long low = LLONG_MIN, high = LLONG_MAX;
  std::set<long long> excluded;
  // The number comes from the source or the driver, not from steering.
  bool exact = false;
  bool handle = false;
  std::map<std::string, Cell*> parts;

  bool known() const { return low == high; }
};

bool thrown = false;
void (*forget_failure)() = nullptr;

namespace {

constexpr long kMaxBranches = 200000;
constexpr int kMaxVisits = 8;

std::map<std::string, Cell*> names;
std::map<std::string, Value*> stub_results;
std::set<std::tuple<Value*, Comparison, Value*>> decisions;
std::map<std::tuple<int, int, const char*>, int> visits;
std::vector<Value*> owners;
// Each with the code that knows of it.
std::vector<std::pair<Value*, std::string>> stubs_owners;
const char* failing;
long branches;

void assume(const std::string& text) {
  static std::set<std::string> said;
  if (said.insert(text).second) gpulint::say("assumed", "%s", text.c_str());
}

template <class Visit>
void walk(Value* value, std::set<Value*>& seen, Visit visit) {
  if (!value || !seen.insert(value).second) return;
  visit(value);
  for (auto& part : value->parts) walk(part.second->value, seen, visit);
}

bool holds_handle(Value* value) {
  std::set<Value*> seen;
  bool found = false;
  walk(value, seen, [&](Value* part) { found |= part->handle; });
  return found;
}

// What cannot be followed may own the handle, so the handle is never counted as lost.
void escape(Value* value, const std::string& to) {
  std::set<Value*> seen;
  // The value itself counts too: a variable that is captured may get its handle later.
  walk(value, seen, [&](Value* part) {
    if (part->handle || part == value) stubs_owners.push_back({part, to});
  });
}

Cell* part(Value* owner, const std::string& key) {
  Cell*& found = owner->parts[key];
  return found ? found : found = cell();
}

Value* handle(long long bits) {
  Value* value = number(bits);
  value->handle = true;
  return value;
}

Comparison negated(Comparison comparison) {
  const Comparison opposite[] = {kNotEqual, kEqual, kGreaterOrEqual, kGreater, kLessOrEqual, kLess};
  return opposite[comparison];
}

Comparison mirrored(Comparison comparison) {
  const Comparison mirror[] = {kEqual, kNotEqual, kGreater, kGreaterOrEqual, kLess, kLessOrEqual};
  return mirror[comparison];
}

// Narrows `value` so that the comparison holds, and says whether it can.
bool narrow(Value& value, Comparison comparison, long long bound) {
  if (comparison == kNotEqual) value.excluded.insert(bound);
  if (comparison == kLess && bound > LLONG_MIN) value.high = std::min(value.high, bound - 1);
  if (comparison == kGreater && bound < LLONG_MAX) value.low = std::max(value.low, bound + 1);
  if (comparison == kEqual || comparison == kLessOrEqual) value.high = std::min(value.high, bound);
  if (comparison == kEqual || comparison == kGreaterOrEqual) value.low = std::max(value.low, bound);
  return value.low <= value.high && !(value.known() && value.excluded.count(value.low));
}

bool possible(Value* left, Comparison comparison, Value* right) {
  if (left->known() && !right->known()) return possible(right, mirrored(comparison), left);
  if (!right->known()) return !decisions.count({left, negated(comparison), right});
  Value range{left->low, left->high, left->known() ? std::set<long long>() : left->excluded};
  return narrow(range, comparison, right->low);
}

void decide(Value* left, Comparison comparison, Value* right) {
  if (right->known()) narrow(*left, comparison, right->low);
  else if (left->known()) narrow(*right, mirrored(comparison), left->low);
  else decisions.insert({left, comparison, right});
}

void list_roots() {
  std::set<Value*> seen;
  auto visit = [](Value* value) {
    if (value->handle) gpulint::reached(value->low);
  };
  for (auto& name : names) walk(name.second->value, seen, visit);
  for (Value* owner : owners) walk(owner, seen, visit);
  for (auto& owner : stubs_owners)
    walk(owner.first, seen, [&](Value* value) {
      static bool said;
      if (value->handle && !std::exchange(said, true)) gpulint::say("escaped", "%s", owner.second.c_str());
      visit(value);
    });
}

}  // namespace

Cell* cell(Value* value) { return new Cell{value}; }
Value* unknown() { return new Value; }
Value* get(Cell* cell) { return cell->value ? cell->value : cell->value = unknown(); }
void set(Cell* cell, Value* value) { cell->value = value; }
Cell* field(Cell* owner, const char* name) { return part(get(owner), name); }
Cell* target(Value* pointer) { return part(pointer, "0"); }

Cell* object(const char* destructor) {
  Cell* made = cell();
  stubs_owners.push_back({address(made), destructor});
  return made;
}

Cell* named(const char* name) {
  Cell*& found = names[name];
  return found ? found : found = cell();
}

Cell* element(Cell* owner, Value* index) {
  Value* whole = get(owner);
  std::string key = index->known() ? std::to_string(index->low) : "?";
  // An unknown index may be any of the known ones, and the reverse.
  for (auto& other : whole->parts)
    if ((key == "?") != (other.first == "?")) escape(other.second->value, "an element with an unknown index");
  return part(whole, key);
}

Value* number(long long bits) { return new Value{bits, bits, {}, true}; }

Value* address(Cell* cell) {
  Value* pointer = new Value{1};
  pointer->parts["0"] = cell;
  return pointer;
}

Value* aggregate(Values parts) {
  for (Value* value : parts) escape(value, "an initialiser list");
  return unknown();
}

Value* compute(char operation, Values operands) {
  if (operands.size() != 2) return unknown();
  Value *left = operands.begin()[0], *right = operands.begin()[1];
  if (left->handle) {
    Value* inside = new Value{1};
    inside->parts["base"] = cell(left);
    return inside;
  }
  // `array + i` may be where a handle goes. Unknown plus known is otherwise unknown, which this is too.
  if (operation == '+' && !left->known()) {
    Value* sum = unknown();
    sum->parts["0"] = element(cell(left), right);
    return sum;
  }
  if (!left->known() || !right->known()) return unknown();
  long long a = left->low, b = right->low, result = a | b;
  bool lost = operation == '+'   ? __builtin_add_overflow(a, b, &result)
              : operation == '-' ? __builtin_sub_overflow(a, b, &result)
              : operation == '*' ? __builtin_mul_overflow(a, b, &result)
              : operation == '/' ? b <= 0 || (result = a / b, false)
                                 : operation != '|';
  if (lost) return unknown();
  Value* value = number(result);
  value->exact = left->exact && right->exact;
  return value;
}

Value* compare(Value* left, Comparison comparison, Value* right) {
  bool can_hold = possible(left, comparison, right);
  return can_hold == possible(left, negated(comparison), right) ? unknown() : number(can_hold);
}

Value* stub(const char* text, Values taken, Values written) {
  for (Value* value : taken) escape(value, text);
  for (Value* pointer : written)
    if (!holds_handle(pointer)) set(target(pointer), unknown());
  // The same question gets the same answer throughout a round.
  Value*& result = stub_results[text];
  if (!result) stubs_owners.push_back({result = unknown(), text});
  return result;
}

Value* kept(Value* value) {
  owners.push_back(value);
  return value;
}

void destroy(std::initializer_list<const char*> fields) {
  owners.clear();
  for (const char* name : fields) names.erase(name);
}

void start() {
  gpulint::set_roots(list_roots);
  gpulint::arm_tracer(false);
  stub_results.clear();
  thrown = false;
  branches = 0;
}

Way::Way() {
  static int made;
  id = made++;
}

void Way::reached(unsigned goals) {
  if (goals >> next) next += __builtin_ctz(goals >> next) + 1;
}

bool Way::take(Value* left, Comparison comparison, Value* right, const char* turns, const char* text) {
  if (++branches > kMaxBranches) leave("a loop did not end");
  bool can_hold = possible(left, comparison, right);
  if (can_hold != possible(left, negated(comparison), right)) return can_hold;
  // A goal that many turns of a loop have not reached is given up.
  int visit = ++visits[{id, next, text}];
  if (visit > kMaxVisits) ++next;
  const char* from = turns + std::min<size_t>(next, strlen(turns) - 1);
  char turn = from[strspn(from, "-")];
  bool flipped = gpulint::variant == kOtherWay && next == 0 && visit == 1 && islower(turn);
  bool holds = (toupper(turn) == 'T') != flipped;
  decide(left, holds ? comparison : negated(comparison), right);
  assume(std::string("an unknown condition was steered at ") + text);
  return holds;
}

void leave(const char* why) {
  gpulint::give_up("stuck", why);
}

Failing::Failing(int which, const char* api) {
  if (gpulint::variant == which) failing = api;
}

Failing::~Failing() { failing = nullptr; }

Call::Call(const char* name, unsigned role, unsigned outs, Values arguments) : name_(name), role_(role), outs_(outs) {
  for (size_t i = 0; i < kMaxArguments; ++i) arguments_[i] = i < arguments.size() ? arguments.begin()[i] : nullptr;
  // With nowhere to put it, as for an OpenCL event, no handle is made.
  for (size_t i = 0; i < kMaxArguments; ++i)
    if (!arguments_[i] || (arguments_[i]->known() && arguments_[i]->low == 0)) outs_ &= ~(1u << i);
}

bool Call::is_forced() const { return failing && strcmp(failing, name_) == 0; }

bool Call::is_real() const {
  if (is_forced() || outs_ || role_ & (kReturnsHandle | kAlways)) return true;
  for (Value* value : arguments_)
    if (value && (value->handle || (value->parts.count("0") && get(target(value))->handle))) return true;
  return false;
}

bool Call::given(size_t index, bool pointer, long long& bits) const {
  Value* value = arguments_[index];
  // A default argument.
  if (!value) return bits = 0, true;
  bits = value->low;
  if (!value->known()) return false;
  return value->handle || (pointer ? bits == 0 && (value->exact || attempt_ == 0) : value->exact && attempt_ < 2);
}

// The second attempt leaves out the later pointers, which are mostly optional.
bool Call::is_null_on_retry(size_t index) const {
  return attempt_ == 1 && index > 2 && !(outs_ >> index & 1) && !holds_handle(arguments_[index]);
}

long long Call::made_up_number(size_t index, bool is_size) const {
  bool counts = (strstr(name_, "NDRange") && index == 2) || (strstr(name_, "WithSource") && index == 1) ||
                (strstr(name_, "clWaitForEvents") && index == 0) || (strstr(name_, "clCreateContext") && index == 1);
  bool flags = strstr(name_, "clCreate") && (index == 1 || strstr(name_, "Queue"));
  return counts ? 1 : is_size && !flags ? 64 : 0;
}

void* Call::handle_slot(size_t index) {
  memset(slots_[index], 0, sizeof slots_[index]);
  for (auto& [key, cell] : arguments_[index]->parts) {
    size_t at = atoi(key.c_str());
    if (at < 32 && cell->value && cell->value->handle && !(outs_ >> index & 1)) slots_[index][at] = cell->value->low;
  }
  return slots_[index];
}

int* Call::status_slot(size_t index) {
  status_index_ = strncmp(name_, "cl", 2) == 0 ? index : -1;
  return &status_;
}

Value* Call::pretend(bool returns_pointer) {
  size_t count = 0;
  for (; count < kMaxArguments && arguments_[count]; ++count) {
    Value* value = arguments_[count];
    if (value->parts.count("0") && (outs_ >> count & 1 || !holds_handle(value))) set(target(value), unknown());
  }
  bool has_status = returns_pointer && count && strncmp(name_, "cl", 2) == 0 && !arguments_[count - 1]->known();
  if (has_status) set(target(arguments_[count - 1]), number(0));
  return returns_pointer ? unknown() : number(0);
}

Value* Call::finish(long long bits, bool returns_pointer) {
  gpulint::arm_tracer(false);
  bool is_ucx = strncmp(name_, "ucp_", 4) == 0;
  bool failed = !returns_pointer ? bits != 0 && !is_ucx : is_ucx ? bits < 0 : bits == 0;
  bool answers = role_ & kAlways && strstr(name_, "LastError");
  bool tested = role_ & kUnderTest && !outs_ && !(role_ & kReturnsHandle);
  if (failed && !is_forced() && !answers && !tested) {
    if (forget_failure) forget_failure();
    if ((outs_ || role_ & kReturnsHandle) && attempt_ < 2) return nullptr;
    std::string error = std::to_string(status_ ? status_ : bits);
    std::string refusal = std::string(name_) + " refused made-up arguments with error " + error;
    if (role_ & kUnderTest) leave(refusal.c_str());
    assume(refusal + ", and counts as a success");
    return pretend(returns_pointer);
  }
  if (is_forced()) failing = nullptr;
  for (size_t i = 0; i < kMaxArguments && arguments_[i]; ++i) {
    Value* value = arguments_[i];
    if (int(i) == status_index_) set(target(value), number(status_));
    else if (failed) continue;
    else if (outs_ >> i & 1) set(target(value), slots_[i][0] ? handle(slots_[i][0]) : number(0));
    else if (value->parts.count("0") && !holds_handle(value)) set(target(value), unknown());
  }
  return !failed && bits && role_ & kReturnsHandle ? handle(bits) : number(bits);
}

}  // namespace slice
