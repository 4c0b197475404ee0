#pragma once

// Derives a `Definition` from an op's struct.

#include <topcell/detail/definition.h>

#include <bit>
#include <cstring>

namespace topcell::detail {
namespace op_traits {

using namespace op;

template <class Op>
inline constexpr size_t words = std::is_empty_v<Op> ? 0 : (sizeof(Op) + 7) / 8;

// A padding byte is the only kind that cannot be read in a constant expression.
template <class Op, size_t I>
concept HoldsValueAt = requires {
  typename std::integral_constant<unsigned char, std::bit_cast<std::array<unsigned char, sizeof(Op)>>(Op{})[I]>;
};

template <class Op>
auto encode(const Op& op) {
  static_assert(std::is_trivially_copyable_v<Op>, "an op's data members must be plain values");
  std::array<uint64_t, words<Op>> encoded{};
  if constexpr (words<Op> > 0) std::memcpy(encoded.data(), &op, sizeof(Op));
  if constexpr (words<Op> > 0 && !std::has_unique_object_representations_v<Op>) {
    static_assert(HoldsValueAt<Op, 0>, "an op's data members must be numbers, flags or enumerations");
    static constexpr auto mask = []<size_t... I>(std::index_sequence<I...>) {
      using Bytes = std::array<unsigned char, 8 * words<Op>>;
      return std::bit_cast<std::array<uint64_t, words<Op>>>(Bytes{(HoldsValueAt<Op, I> ? 0xff : 0)...});
    }(std::make_index_sequence<sizeof(Op)>());
    for (size_t i = 0; i < words<Op>; ++i) encoded[i] &= mask[i];
  }
  return encoded;
}

template <class Op>
Op decode([[maybe_unused]] Attributes attributes) {
  Op op{};
  if constexpr (words<Op> > 0) std::memcpy(static_cast<void*>(&op), attributes, sizeof(Op));
  return op;
}

/// Hands a rule its inputs, each as the type of its parameter.
template <class... Parameters>
struct Rule {
  template <class P>
  static constexpr Dependence reads = std::same_as<P, Unread>                                  ? Dependence::none
                                      : std::same_as<P, Values> || std::same_as<P, ValuesList> ? Dependence::value
                                                                                               : Dependence::shape;
  static constexpr Signature signature{
      {reads<Parameters>...},
      sizeof...(Parameters),
      ((std::same_as<Parameters, ShapedList> || std::same_as<Parameters, ValuesList>) || ...)};

  template <class P>
  static P pick(const ShapedList& inputs, size_t i) {
    if constexpr (std::same_as<P, Shaped>) return inputs[i];
    if constexpr (std::same_as<P, Values>) return inputs.values(i);
    if constexpr (std::same_as<P, Unread>) return {};
    if constexpr (std::same_as<P, ShapedList> || std::same_as<P, ValuesList>) return P{inputs.from(i)};
  }
  template <class Body>
  static void call(const ShapedList& inputs, const Body& body) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      body(pick<Parameters>(inputs, I)...);
    }(std::index_sequence_for<Parameters...>());
  }
};

template <class Op, class... P>
Rule<std::remove_cvref_t<P>...> rule_of(TensorType (Op::*)(P...) const);
template <class Op, class Out, class... P>
Rule<std::remove_cvref_t<P>...> rule_of(void (Op::*)(Out, P...) const);

template <class Op>
concept HasShapeRule = requires { &Op::infer; };
template <class Op>
concept HasSeveralResults = requires(const Op& op) { op.result_count(); };

template <class Op>
constexpr auto shape_rule() {
  if constexpr (HasShapeRule<Op>) {
    return decltype(rule_of(&Op::infer))();
  } else {
    return Rule<Shaped>();
  }
}

template <class Op>
void infer(Attributes attributes, const ShapedList& inputs, std::span<TensorType> types) try {
  shape_rule<Op>().call(inputs, [&](const auto&... in) {
    if constexpr (HasSeveralResults<Op>) {
      decode<Op>(attributes).infer(types, in...);
    } else if constexpr (HasShapeRule<Op>) {
      types[0] = decode<Op>(attributes).infer(in...);
    } else {
      types[0] = {in.dtype..., in...};
    }
  });
} catch (Error& error) {
  error.assume_kind(ErrorKind::shape);
  throw;
}

/// Calls `body` with `at(i)` for each input of `Op`, or with `all` if there may be any number.
template <class Op, class At, class Body, class... All>
void spread(const At& at, const Body& body, const All&... all) {
  constexpr Signature signature = shape_rule<Op>().signature;
  if constexpr (signature.variadic) {
    body(all...);
  } else {
    [&]<size_t... I>(std::index_sequence<I...>) { body(at(I)...); }(std::make_index_sequence<signature.parameters>());
  }
}

template <class Op>
void compute(Attributes attributes, Inputs inputs, std::span<Tensor> results) {
  const auto body = [&](const auto&... in) {
    if constexpr (HasSeveralResults<Op>) {
      decode<Op>(attributes).compute(results, in...);
    } else {
      decode<Op>(attributes).compute(results[0], in...);
    }
  };
  spread<Op>([&](size_t i) -> const Tensor& { return inputs[i]; }, body, inputs);
}

template <class Op>
void produce(Attributes attributes, std::span<const TensorType> types, Inputs inputs, std::span<Tensor> results) {
  const auto body = [&](const auto&... in) {
    if constexpr (HasSeveralResults<Op>) {
      decode<Op>(attributes).produce(results, types, in...);
    } else {
      results[0] = decode<Op>(attributes).produce(types[0], in...);
    }
  };
  spread<Op>([&](size_t i) -> const Tensor& { return inputs[i]; }, body, inputs);
}

template <class Op>
void gradient(Attributes attributes, GradBuilder& g) {
  if constexpr (HasSeveralResults<Op>) {
    decode<Op>(attributes).gradient(g);
  } else {
    spread<Op>([&](size_t i) { return g.input(static_cast<int>(i)); },
               [&](const auto&... in) { decode<Op>(attributes).gradient(g, g.seed(0), in...); });
  }
}

template <class Op>
Batched batch(Attributes attributes, const Batch& inputs) {
  return decode<Op>(attributes).batch(inputs);
}

template <class Op>
void fields(uint64_t* attributes, void (*use)(const Fields&, void*), void* context) {
  Op op = decode<Op>(attributes);
  Fields list;
  op.attributes(list);
  use(list, context);
  std::ranges::copy(encode(op), attributes);
}

template <class Op>
constexpr void define_flags(Definition& made) {
  made.elementwise = requires { requires Op::elementwise; };
  made.gives_boolean = requires { requires Op::gives_boolean; };
  made.takes_strided = requires { requires Op::takes_strided; };
  made.takes_any_dtype = requires { requires Op::takes_any_dtype; };
  made.takes_half = requires { requires Op::takes_half; };
  made.takes_complex = requires { requires Op::takes_complex; };
  made.has_effect = requires { requires Op::has_effect; };
  made.gives_view = requires { requires Op::gives_view; };
  made.may_overwrite = requires { requires Op::may_overwrite; };
  made.varies = requires { requires Op::varies; };
  if (made.gives_view) made.linear_in[0] = input(0);
  if constexpr (requires { Op::linear_in; }) std::ranges::copy(Op::linear_in, made.linear_in.begin());
  made.keeps.fill(everything);
  if constexpr (requires { Op::keeps; }) {
    for (size_t i = 0; i < made.keeps.size(); ++i) made.keeps[i] = Op::keeps[std::min(i, Op::keeps.size() - 1)];
  }
}

template <class Op>
int result_count([[maybe_unused]] Attributes attributes) {
  if constexpr (HasSeveralResults<Op>) return decode<Op>(attributes).result_count();
  return 1;
}

template <class Op>
void values(Attributes attributes, const ShapedList& inputs, SizeVector& out) {
  decltype(rule_of(&Op::values))::call(inputs, [&](const auto&... in) { decode<Op>(attributes).values(out, in...); });
}

/// A `Definition` holds an atomic, so it is filled where it lies.
template <class Op>
struct DefinitionOf : Definition {
  constexpr DefinitionOf() : Definition{.name = Op::name, .attribute_words = words<Op>} {
    define_flags<Op>(*this);
    signature = shape_rule<Op>().signature;
    result_count = op_traits::result_count<Op>;
    infer = op_traits::infer<Op>;
    if constexpr (requires { &Op::values; }) {
      value_signature = decltype(rule_of(&Op::values))::signature;
      values = op_traits::values<Op>;
    }
    if constexpr (requires { &Op::produce; }) {
      produce = op_traits::produce<Op>;
    } else if constexpr (!requires { Op::elementwise; }) {
      compute = op_traits::compute<Op>;
    }
    if constexpr (!requires { requires !Op::differentiable; }) gradient = op_traits::gradient<Op>;
    if constexpr (requires { &Op::batch; }) batch = op_traits::batch<Op>;
    if constexpr (requires { &Op::attributes; }) fields = op_traits::fields<Op>;
  }
};

}  // namespace op_traits

template <class Op>
inline constinit op_traits::DefinitionOf<Op> definition;

}  // namespace topcell::detail
