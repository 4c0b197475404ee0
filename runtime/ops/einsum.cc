#include <topcell/ops/arithmetic.h>
#include <topcell/ops/einsum.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>
#include <topcell/scopes.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/modes/scopes.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/contraction_order.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// A subscript is a number: 0 to 7 for the dimensions under an ellipsis, which end at 7, and then the letters.
using LabelList = PoolVector<int>;
using LabelSet = uint64_t;
constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr LabelSet ellipsis_labels = (1U << max_rank) - 1;

LabelSet only(int label) { return LabelSet{1} << label; }

LabelSet set_of(const LabelList& labels) {
  LabelSet set = 0;
  for (const int label : labels) set |= only(label);
  return set;
}

/// Those of `labels` that are in `set`, in their order.
LabelList among(LabelList labels, LabelSet set) {
  std::erase_if(labels, [&](int label) { return !(set & only(label)); });
  return labels;
}

LabelList joined(std::initializer_list<LabelList> lists) {
  LabelList all;
  for (const LabelList& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// `covered(letters)` is the number of dimensions under an ellipsis, beside that many letters.
template <class Covered>
LabelList parse(std::string_view term, const Covered& covered) {
  LabelList labels;
  std::optional<size_t> ellipsis;
  for (size_t i = 0; i < term.size(); ++i) {
    if (const size_t letter = letters.find(term[i]); letter != letters.npos) {
      labels.push_back(max_rank + static_cast<int>(letter));
    } else if (!ellipsis && term.substr(i).starts_with("...")) {
      ellipsis = labels.size();
      i += 2;
    } else if (term[i] != ' ') {
      fail("subscripts are letters and at most one \"...\", unlike \"{}\"", term);
    }
  }
  for (int64_t k = 1, count = covered(std::ssize(labels)); ellipsis && k <= count; ++k) {
    labels.insert(labels.begin() + *ellipsis, max_rank - static_cast<int>(k));
  }
  return labels;
}

/// A tensor with a different label on each dimension.
struct Term {
  Term(Tensor operand, LabelList subscripts) : tensor(std::move(operand)), labels(std::move(subscripts)) {
    for (int dim = 0; dim < tensor.rank();) {
      const int label = labels[dim];
      const auto twin = std::find(labels.begin() + dim + 1, labels.end(), label);
      if (twin == labels.end()) {
        ++dim;
        continue;
      }
      tensor = square_diagonal(tensor, dim, static_cast<int>(twin - labels.begin()));
      labels.erase(twin);
      labels.erase(labels.begin() + dim);
      labels.push_back(label);
    }
  }

  Ints dims_of(const LabelList& wanted) const {
    Ints dims;
    for (const int label : among(wanted, set_of(labels)))
      dims.push_back(std::ranges::find(labels, label) - labels.begin());
    return dims;
  }
  void sum_all_but(LabelSet kept) {
    const Ints dims = dims_of(among(labels, ~kept));
    if (!dims.empty()) tensor = sum(tensor, dims);
    labels = among(labels, kept);
  }
  /// With its dimensions in that order, and one of size 1 for each label that it lacks.
  Tensor arranged(const LabelList& order) const {
    if (order.size() > max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    const Ints dims = dims_of(order);
    const Tensor permuted = std::ranges::is_sorted(dims) ? tensor : permute(tensor, dims);
    DimSet lacking;
    for (size_t i = 0; i < order.size(); ++i) lacking.bits |= (set_of(labels) & only(order[i]) ? 0U : 1U) << i;
    return lacking.bits ? unsqueeze_dims(permuted, lacking) : permuted;
  }

  Tensor tensor;
  LabelList labels;
};

/// Makes one dimension of `count` from `first`.
Tensor merged(const Tensor& x, size_t first, size_t count) {
  return count == 1 ? x : count == 0 ? unsqueeze(x, first) : flatten(x, first, first + count - 1);
}

/// The product, summed over the labels that are not `kept`, as [batch, left, inner] x [batch, inner, right].
Term contract(Term a, Term b, LabelSet kept) {
  a.sum_all_but(kept | set_of(b.labels));
  b.sum_all_but(kept | set_of(a.labels));
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  const LabelList batch = among(a.labels, shared & kept);
  const LabelList inner = among(a.labels, shared & ~kept);
  const LabelList left = among(a.labels, ~shared);
  const LabelList right = among(b.labels, ~shared);
  const LabelList result = joined({batch, left, right});
  if (inner.empty()) {
    const Tensor first = a.arranged(result);
    return {first * b.arranged(result), result};
  }

  const size_t n = batch.size();
  Tensor x = a.arranged(joined({batch, left, inner}));
  Tensor y = b.arranged(joined({batch, inner, right}));
  // A size of 1 broadcasts, also where it is summed over.
  const Tensor x_inner = sizes_between(x, n + left.size(), max_rank);
  const Tensor sizes = broadcast_sizes(x_inner, sizes_between(y, n, n + inner.size()));
  const Tensor x_lead = sizes_between(x, 0, n + left.size());
  const Tensor y_lead = sizes_between(y, 0, n);
  const Tensor right_sizes = sizes_between(y, n + inner.size(), max_rank);
  x = merged(merged(expand(x, {x_lead, sizes}), n + left.size(), inner.size()), n, left.size());
  y = merged(merged(expand(y, {y_lead, sizes, right_sizes}), n, inner.size()), n + 1, right.size());
  const Tensor product = matmul(x, y);
  if (left.size() == 1 && right.size() == 1) return {product, result};
  return {reshape(product, {sizes_between(product, 0, n), slice(x_lead, 0, n), right_sizes}), result};
}

/// A product of several terms, summed over the labels that its result lacks. Each label is in two terms or more, the
/// result counted. The best order depends on sizes, as a path must not. So this is one node, whose kernel chooses.
struct Contraction {
  static constexpr const char* name = "contraction";
  static constexpr std::array<uint16_t, 1> keeps{everything & ~result};
  static constexpr int label_count = max_rank + letters.size();
  int rank = 0;
  /// Those of the result, and then those of each input.
  std::array<int, max_rank*(ContractionOrder::most_operands + 1)> labels{};

  static Term of(std::span<const Term> terms, const LabelList& wanted) {
    Contraction op{static_cast<int>(wanted.size())};
    if (op.rank > max_rank) fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
    auto next = std::ranges::copy(wanted, op.labels.begin()).out;
    Tensors inputs;
    for (const Term& term : terms) {
      next = std::ranges::copy(term.labels, next).out;
      inputs.push_back(term.tensor);
    }
    return {call(op, inputs), wanted};
  }

  LabelList labels_at(int first, int count) const { return {labels.begin() + first, labels.begin() + first + count}; }

  std::array<Size, label_count> label_sizes(const ShapedList& in) const {
    std::array<Size, label_count> sizes;
    sizes.fill(1);
    for (size_t i = 0, next = rank; i < in.size(); ++i) {
      for (int dim = 0; dim < in[i].rank(); ++dim, ++next) {
        sizes[labels[next]] = broadcast(sizes[labels[next]], in[i][dim]);
      }
    }
    return sizes;
  }

  /// A file may hold any attributes.
  void check_labels(const ShapedList& in) const {
    require(in.size() >= 2 && in.size() <= ContractionOrder::most_operands, "cannot take {} inputs", in.size());
    const auto is_label = [](int label) { return label >= 0 && label < label_count; };
    require(rank >= 0 && rank <= max_rank && std::ranges::all_of(labels, is_label), "an attribute is out of range");
    LabelSet seen = 0;
    LabelSet repeated = 0;
    for (int term = 0, first = 0; term <= static_cast<int>(in.size()); ++term) {
      const int count = term == 0 ? rank : in[term - 1].rank();
      const LabelSet set = set_of(labels_at(std::exchange(first, first + count), count));
      require(std::popcount(set) == count, "a label appears twice in one term");
      repeated |= std::exchange(seen, seen | set) & set;
    }
    require(seen == repeated, "a label appears in one term alone");
  }

  void attributes(Fields& f) { f("rank", rank)("labels", labels); }
  TensorType infer(ShapedList in) const {
    check_labels(in);
    for (size_t i = 1; i < in.size(); ++i) require_same(in[0].dtype, in[i].dtype, "the operands");
    require(is_floating(in[0].dtype) || in[0].dtype == int64, "is not defined for {}", in[0].dtype);
    const std::array<Size, label_count> sizes = label_sizes(in);
    TensorType type{in[0].dtype, {}};
    for (int dim = 0; dim < rank; ++dim) type.shape.push_back(sizes[labels[dim]]);
    return type;
  }
  Tensor produce(const TensorType& /*type*/, Inputs in) const {
    // The ops below are this one's kernel, which no tape, substitution or audit may see into.
    const Pause pause;
    const Unsubstituted unsubstituted;
    const Unaudited unaudited;
    const detail::Internal internal;
    PoolVector<Term> terms;
    PoolVector<LabelSet> sets;
    for (int i = 0, first = rank; i < static_cast<int>(in.size()); first += in[i++].rank()) {
      sets.push_back(set_of(terms.emplace_back(in[i], labels_at(first, in[i].rank())).labels));
    }
    std::array<int64_t, label_count> sizes;
    std::ranges::transform(label_sizes(ShapedList(in)), sizes.begin(), &Size::raw);
    const LabelList wanted = labels_at(0, rank);
    return in_order(terms, ContractionOrder(sets, set_of(wanted), sizes), (1U << terms.size()) - 1).arranged(wanted);
  }
  /// The gradient of one term is the contraction of the others with that of the result.
  void gradient(GradBuilder& g, const Tensor& dy) const {
    PoolVector<LabelList> lists;
    for (int i = 0, first = rank; i < g.input_count(); first += g.input(i++).rank()) {
      lists.push_back(labels_at(first, g.input(i).rank()));
    }
    for (int i = 0; i < g.input_count(); ++i) {
      if (!g.wants(g.input(i))) continue;
      PoolVector<Term> terms;
      for (int k = 0; k < g.input_count(); ++k) {
        terms.push_back(k == i ? Term(dy, labels_at(0, rank)) : Term(g.input(k), lists[k]));
      }
      // A label may have the size 1 in all the other terms.
      const Tensor slope = of(terms, lists[i]).tensor;
      g.give(g.input(i), expand(slope, broadcast_sizes(shape_of(slope), shape_of(g.input(i)))));
    }
  }
  // The batch takes a label that is not in use.
  Batched batch(const Batch& b) const {
    const int label = std::countr_one(set_of(labels_at(0, labels.size())));
    if (label >= label_count) return {};
    PoolVector<Term> terms;
    for (int i = 0, first = rank; i < std::ssize(b); first += b.rank(i++)) {
      const LabelList own = labels_at(first, b.rank(i));
      terms.emplace_back(b[i], b.is_mapped(i) ? joined({{label}, own}) : own);
    }
    return of(terms, joined({{label}, labels_at(0, rank)})).tensor;
  }

  static Term in_order(std::span<Term> terms, const ContractionOrder& order, unsigned set) {
    if (std::has_single_bit(set)) return std::move(terms[std::countr_zero(set)]);
    const unsigned part = order.first_part(set);
    return contract(in_order(terms, order, part), in_order(terms, order, set ^ part), order.labels(set));
  }
};

/// Contracts two terms or more, and sums over the labels that are not `kept`.
Term contract_all(std::span<Term> terms, LabelSet kept) {
  if (terms.size() == 2) return contract(std::move(terms[0]), std::move(terms[1]), kept);
  LabelSet seen = 0;
  LabelSet repeated = 0;
  LabelList wanted;
  for (const Term& term : terms) {
    std::ranges::copy(among(term.labels, kept & ~seen), std::back_inserter(wanted));
    repeated |= std::exchange(seen, seen | set_of(term.labels)) & set_of(term.labels);
  }
  for (Term& term : terms) term.sum_all_but(kept | repeated);
  return Contraction::of(terms, wanted);
}

/// How many terms are contracted at once. Other dtypes are promoted on the way, so their order is the caller's.
size_t terms_at_once(const Tensors& operands) {
  const DType dtype = operands[0].dtype();
  const bool is_uniform = std::ranges::count(operands, dtype, &Tensor::dtype) == std::ssize(operands);
  return is_uniform && (is_floating(dtype) || dtype == int64) ? ContractionOrder::most_operands : 2;
}

/// The labels of the result. Without an arrow: the ellipsis, then the letters that appear once, in order.
LabelList result_labels(std::string_view equation, const PoolVector<LabelList>& operands) {
  LabelSet seen = 0;
  LabelSet repeated = 0;
  for (const LabelList& labels : operands) {
    for (const int label : labels) repeated |= std::exchange(seen, seen | only(label)) & only(label);
  }
  LabelList labels;
  if (const size_t arrow = equation.find("->"); arrow != equation.npos) {
    labels = parse(equation.substr(arrow + 2), [&](int64_t) { return std::popcount(seen & ellipsis_labels); });
    if (set_of(labels) & ~seen) fail("a subscript of the result appears in no operand");
    if (std::popcount(set_of(labels)) != std::ssize(labels)) fail("a subscript appears twice in the result");
    return labels;
  }
  for (LabelSet rest = seen & (ellipsis_labels | ~repeated); rest; rest &= rest - 1) {
    labels.push_back(std::countr_zero(rest));
  }
  return labels;
}

PoolVector<LabelList> operand_labels(std::string_view terms, const Tensors& operands) {
  const int64_t count = std::ranges::count(terms, ',') + 1;
  if (count != std::ssize(operands)) fail("the equation has {} operands, but {} are given", count, operands.size());
  PoolVector<LabelList> all;
  for (const Tensor& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    all.push_back(parse(term, [&](int64_t named) { return operand.rank() - named; }));
    if (std::ssize(all.back()) != operand.rank())
      fail(ErrorKind::shape, "subscripts \"{}\" do not fit {}", term, operand);
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
  }
  return all;
}

}  // namespace
}  // namespace op

using namespace op;

Tensor einsum(std::string_view equation, const Tensors& operands, Location at) {
  return public_op("einsum", at, equation, operands).run([&] {
    const PoolVector<LabelList> labels = operand_labels(equation.substr(0, equation.find("->")), operands);
    const LabelList result = result_labels(equation, labels);
    PoolVector<LabelSet> needed_after(operands.size(), set_of(result));
    for (size_t i = operands.size() - 1; i > 0; --i) needed_after[i - 1] = needed_after[i] | set_of(labels[i]);
    const size_t at_once = terms_at_once(operands);
    PoolVector<Term> terms;
    for (size_t i = 0; i < operands.size(); ++i) {
      terms.emplace_back(operands[i], labels[i]);
      const bool is_full = terms.size() == at_once || i + 1 == operands.size();
      if (is_full && terms.size() > 1) terms.assign(1, contract_all(terms, needed_after[i]));
    }
    Term& total = terms[0];
    total.sum_all_but(set_of(result));
    return permute(total.tensor, total.dims_of(result));
  });
}

OpFamily einsum_ops() {
  return {
      {{"einsum", "equation, operands", [](const Arguments& a) -> Tensors { return einsum(a.text(0), a.tensors(1)); }}},
      primitives<Contraction>()};
}

}  // namespace topcell
