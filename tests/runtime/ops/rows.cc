#include "tests/runtime/ops/rows.h"

#include <sys/mman.h>
#include <unistd.h>

#include <list>
#include <set>

#include "grad/passes/passes.h"
#include "grad/runner/runner.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/primitives.h"

namespace topcell::testing {
namespace {

using Function = std::function<Tensors(In)>;

// The first two widen a top cell with n equal to m; the third breaks that.
constexpr std::pair<int64_t, int64_t> size_pairs[] = {{3, 3}, {3, 3}, {4, 4}, {2, 5}, {1, 3},
                                                      {3, 1}, {0, 2}, {2, 0}, {1, 1}, {19, 2}};

std::vector<Row>& all_rows() {
  static std::vector<Row> rows;
  return rows;
}

void for_each_size(const Row& row, const std::function<void(In)>& check) {
  Draw draw;
  for (const auto& [n, m] : size_pairs) {
    if (std::min(n, m) < row.least_size) continue;
    SCOPED_TRACE("n = " + std::to_string(n) + ", m = " + std::to_string(m));
    check(row.inputs(draw, n, m));
  }
}

Tensors sample_inputs(const Row& row) {
  Draw draw;
  return row.inputs(draw, std::max<int64_t>(3, row.least_size), std::max<int64_t>(2, row.least_size));
}

Tensors reals_among(In tensors) {
  Tensors reals;
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() == float64) reals.push_back(tensor);
  }
  return reals;
}

/// Weights that depend on the shape alone.
Tensors weights_for(In outputs) {
  Draw draw(7);
  Tensors weights;
  for (const Tensor& output : outputs) weights.push_back(draw.reals(output.shape()));
  return weights;
}

/// The outputs, and the gradients of their weighted sum.
std::pair<Tensors, Tensors> differentiate(const Function& function, In inputs, Tape tape, bool recorded = false,
                                          bool weighted = true) {
  const Tensors wrt = reals_among(inputs);
  tape.watch(wrt);
  const Tensors outputs = function(inputs);
  const Tensors weights = weighted ? weights_for(outputs) : Tensors();
  Tensors tracked;
  Tensors seeds;
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (!tape.tracks(outputs[k])) continue;
    tracked.push_back(weighted ? outputs[k] : sum(outputs[k]));
    if (weighted) seeds.push_back(weights[k]);
  }
  return {outputs, tape.gradient(tracked, wrt, {.seeds = seeds, .differentiable = recorded}).values()};
}

Function gradient_of(const Function& function) {
  return [function](In inputs) { return differentiate(function, inputs, Tape(), true).second; };
}

void expect_same_bits(In actual, In expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << "tensor " << i;
}

void expect_close(In actual, In expected, double tolerance = 1e-10) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close_to(actual[i], expected[i], tolerance)) << "tensor " << i;
}

void expect_finite_differences(const Function& function, In inputs) {
  const auto weighted_sum = [&] {
    const Tensors outputs = function(inputs);
    const Tensors weights = weights_for(outputs);
    double total = 0;
    for (size_t k = 0; k < outputs.size(); ++k) total += sum(outputs[k] * weights[k]).item<double>();
    return total;
  };
  constexpr double step = 1e-6;
  Tensors estimates;
  for (const Tensor& input : reals_among(inputs)) {
    std::vector<double> slopes;
    for (const double value : doubles(input)) {
      const auto moved_by = [&](double offset) {
        input.write<double>()[slopes.size()] = value + offset;
        return weighted_sum();
      };
      const double slope = (moved_by(step) - moved_by(-step)) / (2 * step);
      input.write<double>()[slopes.size()] = value;
      slopes.push_back(slope);
    }
    estimates.push_back(tensor(slopes, input.shape()));
  }
  expect_close(differentiate(function, inputs, Tape()).second, estimates, 1e-6);
}

void check_reference(const Row& row) {
  for_each_size(row, [&](In inputs) { expect_close(row.function(inputs), row.reference(inputs)); });
}

void check_derivatives(const Row& row) {
  const Tensors inputs = sample_inputs(row);
  expect_close(gradient_of(row.function)(inputs), differentiate(row.function, inputs, Tape()).second);
  if (!row.has_true_gradient) return;
  expect_finite_differences(row.function, inputs);
  SCOPED_TRACE("second order");
  expect_finite_differences(gradient_of(row.function), inputs);
}

void check_cache(const Row& row) {
  for (const bool second_order : {false, true}) {
    const Function function = second_order ? gradient_of(row.function) : row.function;
    const Cell widening;
    Cell general;
    std::vector<Spec> specs;
    for (const Tensor& input : sample_inputs(row)) specs.emplace_back(input.dtype(), unknown_rank);
    general.set_inputs(specs);
    for_each_size(row, [&](In inputs) {
      const Tensors uncached = differentiate(function, inputs, Tape()).second;
      expect_same_bits(differentiate(function, inputs, Tape(widening, inputs)).second, uncached);
      expect_same_bits(differentiate(function, inputs, Tape(general, inputs)).second, uncached);
    });
    // No size causes a rebuild. A gradient that is unrolled over time is a loop, whose count may cause one.
    const bool is_loop = second_order && row.unrolls_recorded_gradient;
    const auto new_counts = std::ranges::count(general.explain().misses, Miss::Cause::new_count, &Miss::cause);
    EXPECT_EQ(general.stats().rebuilt, is_loop ? new_counts : 0) << general.explain();
    if (row.reads_sizes || is_loop) continue;
    EXPECT_EQ(general.stats().recorded, 1) << general.explain();
    EXPECT_LE(widening.stats().recorded + widening.stats().rebuilt, 3) << widening.explain();
  }
}

/// A cell prepares an op on some elements in its third step, and must then serve others.
void check_prepared(const Row& row) {
  const int64_t n = std::max<int64_t>(3, row.least_size), m = std::max<int64_t>(2, row.least_size);
  Draw draw;
  for (const Function& function : {row.function, gradient_of(row.function)}) {
    const Cell cell;
    for (int step = 0; step < 3; ++step) differentiate(function, row.inputs(draw, n, m), Tape(cell));
    const Tensors inputs = row.inputs(draw, n, m);
    expect_same_bits(differentiate(function, inputs, Tape(cell)).first, function(inputs));
  }
}

void check_strides(const Row& row) {
  for_each_size(row, [&](In inputs) {
    Tensors strided;
    for (const Tensor& input : inputs) {
      Ints reversed;
      for (int dim = input.rank(); dim-- > 0;) reversed.push_back(dim);
      const Tensor flipped = permute(input, reversed);
      strided.push_back(permute(select(stack({zeros_like(flipped), flipped}, -1), -1, 1), reversed));
    }
    const auto [outputs, gradients] = differentiate(row.function, inputs, Tape());
    const auto [strided_outputs, strided_gradients] = differentiate(row.function, strided, Tape());
    expect_same_bits(strided_outputs, outputs);
    expect_same_bits(strided_gradients, gradients);
  });
}

/// A copy in a host's memory that ends at a page which cannot be read, so that reading past it faults.
Tensor on_host_memory(const Tensor& input, bool backwards) {
  const int64_t page = sysconf(_SC_PAGESIZE), item = item_size(input.dtype()), bytes = input.numel() * item;
  const int64_t usable = (bytes / page + 1) * page;
  auto* pages = static_cast<char*>(mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT_EQ(mprotect(pages, usable, PROT_READ | PROT_WRITE), 0);
  Ints strides = input.shape();
  for (int64_t dim = input.rank(), stride = backwards ? -1 : 1; dim-- > 0; stride *= input.size(dim)) {
    strides[dim] = stride;
  }
  const Tensor copy = wrap(pages + usable - (backwards ? item : bytes), input.dtype(), input.shape(),
                           {strides, [=] { munmap(pages, usable + page); }});
  copy.copy_from(input);
  return copy;
}

void check_host_memory(const Row& row) {
  for_each_size(row, [&](In inputs) {
    const auto [outputs, gradients] = differentiate(row.function, inputs, Tape());
    for (const bool backwards : {false, true}) {
      Tensors wrapped;
      for (const Tensor& input : inputs) wrapped.push_back(on_host_memory(input, backwards));
      const auto [wrapped_outputs, wrapped_gradients] = differentiate(row.function, wrapped, Tape());
      expect_same_bits(wrapped_outputs, outputs);
      expect_same_bits(wrapped_gradients, gradients);
    }
  });
}

/// An override gets each call as the table has it, so this shows that no argument is lost on the way.
void check_override(const Row& row) {
  const Tensors inputs = sample_inputs(row);
  const auto [outputs, gradients] = differentiate(row.function, inputs, Tape());
  std::list<OpOverride> overrides;
  for (const OpEntry& entry : op_table().ops) overrides.emplace_back(entry.name, &OpCall::original);
  const auto [same_outputs, same_gradients] = differentiate(row.function, inputs, Tape());
  expect_same_bits(same_outputs, outputs);
  expect_same_bits(same_gradients, gradients);
}

Tensors with_gradients(const Row& row, In inputs) {
  const auto [outputs, gradients] = differentiate(row.function, inputs, Tape(), false, false);
  return join(outputs, gradients);
}

/// The op and its gradient, traced with every size a symbol of its own. Reading one throws.
Graph traced(const Row& row) {
  const Tensors samples = sample_inputs(row);
  SizeEmitter emitter;
  Tracer tracer(emitter);
  Tensors parameters;
  for (const Tensor& sample : samples) {
    op::Shape shape;
    for (int dim = 0; dim < sample.rank(); ++dim) shape.push_back(emitter.leaf(0));
    parameters.push_back(tracer.parameter({{sample.dtype(), shape}}));
  }
  return tracer.finish(with_gradients(row, parameters));
}

void check_trace(const Row& row) {
  const Runner runner(traced(row));
  for_each_size(row, [&](In inputs) {
    expect_same_bits(Tensors(runner.run({inputs.begin(), inputs.end()})), with_gradients(row, inputs));
  });
}

/// A plan is made on some elements, and must then serve others. Reversed, the inputs stay within the op's domain.
void check_plan(const Row& row) {
  Graph graph = traced(row);
  for (const bool optimises : {false, true}) {
    if (optimises) passes::optimise(graph);
    for_each_size(row, [&](In inputs) {
      const Runner runner(graph);
      PoolVector<Tensor> reversed;
      for (const Tensor& input : inputs) {
        reversed.push_back(is_floating(input.dtype()) ? flip(input, op::dim_list(op::DimSet::all(input.rank())))
                                                      : input);
      }
      runner.run(std::move(reversed));
      expect_same_bits(Tensors(runner.run({inputs.begin(), inputs.end()})), with_gradients(row, inputs));
    });
  }
}

/// The outputs, and the gradients of the sum of their squares. Unlike weights, squares suit a batch and an element
/// alike.
Tensors with_gradients_of_squares(const Function& function, In inputs) {
  Tape tape;
  const Tensors wrt = reals_among(inputs);
  tape.watch(wrt);
  const Tensors outputs = function(inputs);
  Tensors losses;
  for (const Tensor& output : outputs) {
    if (tape.tracks(output)) losses.push_back(sum(square(output + 0.5)));
  }
  return join(outputs, tape.gradient(losses, wrt).values());
}

/// Maps the input `only`, or all if that is -1, over these elements. The others are those of the first.
void expect_same_mapped(const Row& row, const std::vector<Tensors>& elements, int only) {
  const size_t count = elements[0].size();
  const auto is_mapped = [&](size_t i) { return only < 0 || i == static_cast<size_t>(only); };
  std::vector<std::optional<int64_t>> in_dims;
  Tensors arguments;
  for (size_t i = 0; i < count; ++i) {
    in_dims.push_back(is_mapped(i) ? std::optional(0) : unmapped);
    arguments.push_back(is_mapped(i) ? stack({elements[0][i], elements[1][i]}) : elements[0][i]);
  }
  const auto looped = [&](const Function& function) {
    return [&, function](In all) {
      std::array<Tensors, 2> each;
      for (size_t i = 0; i < 2 * count; ++i) {
        each[i / count].push_back(is_mapped(i % count) ? select(all[i % count], 0, i / count) : all[i % count]);
      }
      const Tensors first = function(each[0]), second = function(each[1]);
      Tensors stacks;
      for (size_t k = 0; k < first.size(); ++k) stacks.push_back(stack({first[k], second[k]}));
      return stacks;
    };
  };
  const Function inside = [&](In inputs) { return with_gradients_of_squares(row.function, inputs); };
  const Tensors expected = looped(inside)(arguments);
  expect_close(vmap(inside, {in_dims})(arguments), expected, 1e-6);
  expect_close(with_gradients_of_squares(vmap(row.function, {in_dims}), arguments),
               with_gradients_of_squares(looped(row.function), arguments), 1e-6);
  if (only < 0) expect_close(jit(vmap(inside, {in_dims}))(arguments), expected, 1e-6);
}

void check_mapped(const Row& row) {
  Draw draw;
  for (const auto& [n, m] : {std::pair(3, 2), {1, 1}, {0, 2}}) {
    const auto draw_inputs = [&, n = n, m = m] {
      return row.inputs(draw, std::max<int64_t>(n, row.least_size), std::max<int64_t>(m, row.least_size));
    };
    const std::vector<Tensors> elements{draw_inputs(), draw_inputs()};
    const int count = static_cast<int>(elements[0].size());
    for (int only = -1; only < (n == 3 && count > 1 ? count : 0) && count != 0; ++only) {
      if (row.has_sizes_from_data && (only < 0 || !is_floating(elements[0][only].dtype()))) continue;
      SCOPED_TRACE("n = " + std::to_string(n) + ", input " + std::to_string(only));
      expect_same_mapped(row, elements, only);
    }
  }
}

/// Forward mode gives the Jacobian that reverse mode does, of the op and of its gradient.
void check_forward(const Row& row) {
  const Tensors inputs = sample_inputs(row);
  for (const Function& function : {row.function, gradient_of(row.function)}) {
    const auto of_reals = [&](In reals) {
      Tensors all;
      const Tensor* next = reals.begin();
      for (const Tensor& input : inputs) all.push_back(input.dtype() == float64 ? *next++ : input);
      return reals_among(function(all));
    };
    if (reals_among(inputs).empty()) return;
    const std::vector<Tensors> forward = jacfwd(of_reals)(reals_among(inputs));
    const std::vector<Tensors> reverse = jacrev(of_reals)(reals_among(inputs));
    for (size_t k = 0; k < reverse.size(); ++k) expect_close(forward[k], reverse[k], 1e-6);
    if (!row.has_true_gradient) return;
  }
}

class RowTest : public ::testing::Test {
 public:
  RowTest(Row row, void (*check)(const Row&)) : row_(std::move(row)), check_(check) {}
  void TestBody() override { check_(row_); }

 private:
  Row row_;
  void (*check_)(const Row&);
};

class PrimitiveCollector final : public Observer {
 public:
  void record(detail::Primitive op, op::Inputs /*inputs*/, std::span<const Tensor> /*results*/) override {
    seen.insert(op.definition);
  }
  bool computed(uint64_t /*id*/) const override { return false; }
  bool tracks(const Tensor& /*tensor*/) const override { return false; }

  std::set<const detail::Definition*> seen;
};

TEST(OpTable, ListsEveryPrimitiveAndEachHasARow) {
  PrimitiveCollector collector;
  for (const Row& row : all_rows()) {
    const Tensors inputs = sample_inputs(row);
    collector.open();
    gradient_of(gradient_of(row.function))(inputs);
    collector.close();
    if (row.reads_sizes) continue;
    for (const TypedNode& node : traced(row).nodes) collector.seen.insert(node.definition);
  }
  for (const detail::Definition* primitive : op_table().primitives) {
    EXPECT_TRUE(collector.seen.contains(primitive)) << primitive->name << " has no row";
    EXPECT_TRUE(primitive->attribute_words == 0 || primitive->fields)
        << primitive->name << " does not name its attributes";
  }
  for (const detail::Definition* primitive : collector.seen) {
    EXPECT_EQ(find_primitive(primitive->name), primitive)
        << primitive->name << " is not in its family's list, or shares its name";
  }
}

}  // namespace

bool add_rows(const std::vector<Row>& rows) {
  constexpr std::pair<const char*, void (*)(const Row&)> checks[] = {
      {"MatchesItsReference", check_reference}, {"HasTheRightDerivatives", check_derivatives},
      {"IsTheSameCached", check_cache},         {"IsTheSameStrided", check_strides},
      {"IsTheSameOverridden", check_override},  {"IsTheSameWrapped", check_host_memory},
      {"IsTheSameTraced", check_trace},         {"IsTheSamePlanned", check_plan},
      {"IsTheSamePrepared", check_prepared},    {"IsTheSameMapped", check_mapped},
      {"IsTheSameInForwardMode", check_forward}};
  for (const Row& row : rows) {
    all_rows().push_back(row);
    for (const auto& check : checks) {
      if (row.reads_sizes && (check.second == check_trace || check.second == check_plan)) continue;
      ::testing::RegisterTest(("Row_" + row.name).c_str(), check.first, nullptr, nullptr, __FILE__, __LINE__,
                              [row, check] { return new RowTest(row, check.second); });
    }
  }
  return true;
}

bool add_squared_rows(std::vector<Row> rows) {
  const auto squared = [](const Function& function) {
    return [function](In x) {
      Tensors squares;
      for (const Tensor& result : function(x)) squares.push_back(square(result));
      return squares;
    };
  };
  for (Row& row : rows) {
    row.function = squared(row.function);
    row.reference = squared(row.reference);
  }
  return add_rows(rows);
}

std::function<Tensors(Draw&, int64_t, int64_t)> matrices(int count, double low, double high) {
  return [=](Draw& draw, int64_t n, int64_t m) {
    Tensors inputs;
    for (int i = 0; i < count; ++i) inputs.push_back(draw.reals({n, m}, low, high));
    return inputs;
  };
}

Row unary_row(const std::string& name, Tensor (*op)(Input), double (*reference)(double), double low, double high) {
  return {name, matrices(1, low, high), [op](In x) { return op(x[0]); },
          [reference](In x) { return tabulate(x[0].shape(), [&](const Ints& i) { return reference(at(x[0], i)); }); }};
}

Row binary_row(const std::string& name, Tensor (*op)(Operand, Operand), double (*reference)(double, double), double low,
               double high) {
  return {name,
          [=](Draw& draw, int64_t n, int64_t m) -> Tensors {
            return {draw.reals({n, m}, low, high), draw.reals({n, 1}, low, high)};
          },
          [op](In x) { return op(x[0], x[1]); },
          [reference](In x) {
            return tabulate(x[0].shape(), [&](const Ints& i) { return reference(at(x[0], i), at(x[1], i)); });
          }};
}

}  // namespace topcell::testing
