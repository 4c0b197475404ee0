// Set RC_PARAMS, such as "seed=2 max_success=20000", for a longer run.

#include <rapidcheck.h>

#include <cstdlib>
#include <map>

#include "dynamic/cell/dynamic_shape.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// Takes choices out of one drawn number, which shrinks towards the first of each.
class Choices {
 public:
  explicit Choices(uint64_t number) : number_(number) {}
  int below(size_t count) { return static_cast<int>(std::exchange(number_, number_ / count) % count); }
  bool one_in(size_t count) { return below(count) == static_cast<int>(count) - 1; }

 private:
  uint64_t number_;
};

/// What a branch does to one instruction.
enum class Change : uint8_t { none, op, order, dim, skip };

/// One step's inputs. Every value of a program broadcasts to [rows, columns].
struct Step {
  Step(uint64_t setup, uint64_t number) : choices(number), generator(number) {
    constexpr std::pair<int, int> sizes[] = {{2, 3}, {3, 3},   {1, 3},   {0, 3},    {4, 1},    {2, 0},    {1, 1},
                                             {5, 2}, {17, 33}, {37, 33}, {1100, 3}, {130, 70}, {9000, 1}, {3000, 3}};
    Choices run(setup);
    // Steps that vary in few ways meet static and unknown top cells too.
    const int first_size = run.below(std::size(sizes));
    std::tie(rows, columns) = sizes[(first_size + choices.below(1 + run.below(5)) * 3) % std::size(sizes)];
    const bool broadcasts_vary = run.one_in(2);
    const bool paths_vary = !run.one_in(3);
    const auto draw = [&](const Ints& shape) {
      return randn(shape, {.dtype = run.one_in(3) ? float64 : float32, .generator = generator});
    };
    const auto or_one = [&](int64_t size) { return (broadcasts_vary ? choices : run).one_in(4) ? 1 : size; };
    for (int i = 0; i < 3; ++i) arguments.push_back(laid_out(draw({or_one(rows), or_one(columns)})));
    parameters = {parameter(draw({columns, columns})), parameter(draw({or_one(columns)})), parameter(draw({}))};
    constant = draw({rows, or_one(columns)});
    scale = choices.below(4) - 1;
    if (paths_vary) leave_the_usual_path();
  }

  /// In at most one way, so that a single comparison of the node check has to tell the paths apart.
  void leave_the_usual_path() {
    const int way = choices.below(16);
    if (way == 1) arguments[2] = arguments[0];
    if (way == 2) parameters[choices.below(3)].set_trainable(false);
    if (way == 3 || way == 4) constant = constant.to(way == 3 ? int32 : int64);
    if (way == 5) constant = sum(constant, 0);
    if (way == 6 || way == 7) (constant = parameter(constant)).set_trainable(way == 6);
    if (way >= 8 && way < 12) change = static_cast<Change>(way - 7);
    changed = choices.below(3);
  }

  Tensor laid_out(const Tensor& x) {
    switch (choices.below(6)) {
      case 3: return transpose(contiguous(transpose(x)));
      case 4: return slice(cat({x, x}, 1), 1, 0, INT64_MAX, 2);
      case 5: return expand(slice(x, 0, 0, 1), x.shape());
      default: return x;
    }
  }

  Choices choices;
  Generator generator;
  int64_t rows;
  int64_t columns;
  std::vector<Tensor> arguments;
  std::vector<Tensor> parameters;
  Tensor constant;
  double scale;
  Change change = Change::none;
  int changed = 0;  // which instruction
};

Tensor as_matrix(const Tensor& x) { return x.rank() == 2 ? x : as_matrix(unsqueeze(x, 0)); }

constexpr int op_count = 32;

Tensor apply(int op, const Tensor& a, const Tensor& b, int dim, const Step& step) {
  const auto matrix = [&] { return as_matrix(a); };
  const auto whole = [&] { return expand(a, {step.rows, step.columns}); };
  const Tensor& weight = step.parameters[0];
  switch (op) {
    case 0: return a + b;
    case 1: return a - b;
    case 2:
    case 3: return a * b;
    case 4: return a / (b * b + 1);
    case 5: return -a;
    case 6: return tanh(a);
    case 7: return relu(a);
    case 8: return sigmoid(a) * b;
    case 9: return maximum(a, b);
    case 10: return where(a > 0, a, b);
    case 11: return a * step.scale;
    case 12: return sum(matrix(), dim, true);
    case 13: return mean(matrix(), dim, true);
    case 14: return sum(a);
    case 15: return sum(matrix(), 0);
    case 16: return whole();
    case 17: return matmul(whole().to(weight.dtype()), dim ? weight : transpose(weight));
    case 18: return linear(whole().to(weight.dtype()), weight, step.parameters[1].to(weight.dtype()));
    case 19: return reshape(sin(flatten(a)), shape_of(a));
    case 20: return transpose(transpose(matrix()) * transpose(as_matrix(b)));
    case 21: return narrow(cat({matrix(), -matrix()}, dim), dim, size_of(matrix(), dim), size_of(matrix(), dim));
    case 22: return a.to(dim ? float64 : float32);
    case 23: return detach(a) * b;
    case 24: return hook(a, [scale = step.scale](const Tensor& gradient) { return gradient * scale; });
    case 25: return sum(masked_select(a, a > step.scale));
    case 26: return sum(slice(matrix(), dim, static_cast<int64_t>(step.scale)), dim, true);
    case 27: return flip(matrix(), dim);
    case 28: return unbind(stack({a, a * 2}))[dim];
    case 29: return reshape(clone(a), {size_of(matrix(), 0), size_of(matrix(), 1)});
    case 30: return sum_to_size(a * b, shape_of(b));
    default: return index_select(matrix(), dim, arange(size_of(matrix(), dim)));
  }
}

Tensor run_program(const std::vector<uint64_t>& program, const Step& step) {
  std::vector<Tensor> values{step.arguments[0],  step.arguments[1], step.parameters[1],
                             step.parameters[2], step.arguments[2], step.arguments[1] * step.constant};
  for (const uint64_t& instruction : program) {
    Choices choices(instruction);
    int op = choices.below(op_count);
    Tensor a = values[values.size() - 1 - choices.below(3)];
    Tensor b = values[choices.below(values.size())];
    int dim = choices.below(2);
    const Change change = &instruction - program.data() == step.changed ? step.change : Change::none;
    if (change == Change::op) op = (op + 1) % op_count;
    if (change == Change::order) std::swap(a, b);
    if (change == Change::dim) dim = 1 - dim;
    if (change != Change::skip) values.push_back(apply(op, a, b, dim, step));
  }
  const Tensor output = values.back() + values[values.size() / 2] * values[0];
  return program.size() % 2 ? output : sum(output);
}

struct SeenPath {
  DynamicShape general;
  int builds = 0;
};
using SeenPaths = std::map<std::vector<uint64_t>, SeenPath>;

/// Checks that the symbolic shapes from the path's first step give this step's real ones.
SeenPath& check_shapes(SeenPaths& paths, const std::vector<uint64_t>& program, const Step& step) {
  const op::Call call("test", Location{});
  Journal journal(step.arguments);
  journal.open();
  for (const Tensor& argument : step.arguments) journal.watch(argument);
  run_program(program, step);
  journal.close();
  const std::vector<uint64_t> path(journal.path().begin(), journal.path().end());
  if (!paths.contains(path)) paths.emplace(path, SeenPath{DynamicShape(journal, {Width::general})});
  RC_ASSERT_FALSE(paths.at(path).general.guard().first_breach(journal.sizes()).has_value());
  return paths.at(path);
}

void check_a_run() {
  const auto number = rc::gen::resize(100, rc::gen::inRange<uint64_t>(0, uint64_t{1} << 60));
  const auto numbers = rc::gen::scale(0.3, rc::gen::container<std::vector<uint64_t>>(number));
  const std::vector<uint64_t> program = *numbers;
  const uint64_t setup = *number;
  const Cell cell;
  SeenPaths paths;
  for (const uint64_t drawn : *numbers) {
    const Step step(setup, drawn);
    const Tensors wrt = join(Tensors(step.arguments), Tensors(step.parameters));
    const auto forward = [&] { return run_program(program, step); };
    Tape tape(cell, step.arguments);
    const Gradients cached = differentiate(tape, wrt, forward);
    Tape uncached;
    const Gradients expected = differentiate(uncached, wrt, forward);
    for (size_t i = 0; i < wrt.size(); ++i) {
      const ::testing::AssertionResult same = same_bits(cached[i], expected[i]);
      if (!same) RC_FAIL("gradient " + text_of(i) + ", " + text_of(tape.outcome()) + ": " + same.message());
      RC_ASSERT(cached.reached(i) == expected.reached(i));
    }
    const int builds = check_shapes(paths, program, step).builds += tape.outcome() != Outcome::reused;
    RC_ASSERT(builds >= 1 && builds <= 3);
  }
}

TEST(RandomPrograms, TheCacheChangesNoBitAndBuildsAPathAtMostThreeTimes) {
  setenv("RC_PARAMS", "seed=1 max_success=150", 0);
  EXPECT_TRUE(rc::check(check_a_run));
}

}  // namespace
}  // namespace topcell::testing
