// Elementwise primitives and reductions, as ONNX's ops.

#include <topcell/op/call.h>
#include <topcell/op/size.h>

#include <cmath>
#include <numbers>

#include "interop/onnx/primitive_call.h"

namespace topcell::onnx {
namespace {

using Call = PrimitiveCall;

/// A number in the first operand's dtype.
Name like_input(const Call& c, double value) { return c.write.number(value, c.dtype(0)); }

NameList direct(const Call& c, const std::string& op) { return {c.write(op, c.all())}; }

/// ONNX's arithmetic and order take no booleans.
NameList on_numbers(const Call& c, const std::string& op) {
  if (c.dtype(0) != boolean) return direct(c, op);
  return {c.write.cast(c.write(op, {c.as(0, int32), c.as(1, int32)}), boolean)};
}

NameList on_flags(const Call& c, const std::string& op) {
  op::require(c.dtype(0) == boolean, "of integers");
  return direct(c, op);
}

NameList write_where(Call& c) {
  if (c.dtype(1) != boolean) return direct(c, "Where");
  return {c.write.cast(c.write("Where", {c[0], c.as(1, int32), c.as(2, int32)}), boolean)};
}

NameList write_cast(Call& c) {
  c.skip({"dtype"});
  return {c.as(0, c.result_dtype())};
}

/// `Mod` of reals has only the dividend's sign.
NameList write_remainder(Call& c) {
  if (!is_floating(c.dtype(0))) return direct(c, "Mod");
  const NodeWriter& w = c.write;
  const Name rest = w("Mod", c.all(), {{"fmod", 1}});
  const Name differs = w("Less", {w("Mul", {w("Sign", {rest}), c[1]}), like_input(c, 0)});
  return {w("Where", {differs, w("Add", {rest, c[1]}), rest})};
}

NameList write_floor_divide(Call& c) {
  const Name quotient = c.write("Div", {c.write("Sub", {c[0], write_remainder(c)[0]}), c[1]});
  return {is_floating(c.dtype(0)) ? c.write("Round", {quotient}) : quotient};
}

/// x (1 + `odd`) / 2, in the order that ONNX Runtime knows as a GELU.
NameList gated(const Call& c, const Name& odd) {
  return {c.write("Mul", {c.write("Mul", {c[0], c.write("Add", {odd, like_input(c, 1)})}), like_input(c, 0.5)})};
}

NameList write_gelu(Call& c) {
  return gated(c, c.write("Erf", {c.write("Div", {c[0], like_input(c, std::numbers::sqrt2)})}));
}

NameList write_gelu_tanh(Call& c) {
  const NodeWriter& w = c.write;
  const Name cube = w("Pow", {c[0], like_input(c, 3)});
  const Name inner = w("Add", {c[0], w("Mul", {cube, like_input(c, 0.044715)})});
  return gated(c, w("Tanh", {w("Mul", {inner, like_input(c, std::sqrt(2 / std::numbers::pi))})}));
}

/// The slopes may be a parameter.
NameList write_leaky_relu(Call& c) {
  return {c.write("Where", {c.write("Greater", {c[0], like_input(c, 0)}), c[0], c.write("Mul", c.all())})};
}

NameList logarithm_to(const Call& c, double base) {
  return {c.write("Div", {c.write("Log", {c[0]}), like_input(c, std::log(base))})};
}

/// Kahan's formula: with u = 1 + x as it is rounded, log(u) x / (u - 1) keeps the digits of a small x.
NameList write_log1p(Call& c) {
  const NodeWriter& w = c.write;
  const Name one = like_input(c, 1), u = w("Add", {c[0], one}), step = w("Sub", {u, one}), log = w("Log", {u});
  const Name exact = w("Where", {w("Equal", {step, c[0]}), log, w("Mul", {log, w("Div", {c[0], step})})});
  return {w("Where", {w("Equal", {u, one}), c[0], exact})};
}

/// tanh(x / 2) (exp(x) + 1) has no cancellation.
NameList write_expm1(Call& c) {
  const NodeWriter& w = c.write;
  const Name half = w("Tanh", {w("Mul", {c[0], like_input(c, 0.5)})});
  return {w("Mul", {half, w("Add", {w("Exp", {c[0]}), like_input(c, 1)})})};
}

NameList write_is_finite(Call& c) {
  return {c.write("Less", {c.write("Abs", {c.as(0, float64)}), c.write.number(HUGE_VAL, float64)})};
}

NameList rounded(const Call& c, const std::string& op) { return is_floating(c.dtype(0)) ? direct(c, op) : c.all(); }

NameList write_trunc(Call& c) {
  return {c.write("Where", {c.write("Less", {c[0], like_input(c, 0)}), rounded(c, "Ceil")[0], rounded(c, "Floor")[0]})};
}

NameList write_sum(Call& c) {
  const Ints dims = c.dims();
  return {c.write.reduced("ReduceSum", c.as(0, c.result_dtype()), dims, c.flag("keepdim"))};
}

/// The sum of halves may be beyond their range where the mean is not.
NameList write_divided_sum(Call& c) {
  const DType wide = is_half(c.dtype(0)) ? float32 : c.dtype(0);
  const Ints dims = c.dims();
  const Name total = c.write.reduced("ReduceSum", c.as(0, wide), dims, c.flag("keepdim"));
  const Name mean = c.write("Div", {total, c.as(1, wide)});
  return {wide == c.dtype(0) ? mean : c.write.cast(mean, c.dtype(0))};
}

NameList write_extreme(Call& c) {
  c.skip({"nans_tie"});
  const bool is_flag = c.dtype(0) == boolean;
  const Name y =
      c.write.reduced(c.flag("largest") ? "ReduceMax" : "ReduceMin", is_flag ? c.as(0, int32) : c[0], c.dims());
  return {is_flag ? c.write.cast(y, boolean) : y};
}

NameList write_arg_extreme(Call& c) {
  return {c.write(c.flag("largest") ? "ArgMax" : "ArgMin", {c[0]}, {{"axis", c.integer("dim")}})};
}

NameList write_ranking(Call& c) {
  const Attributes attributes{{"axis", c.integer("dim")}, {"largest", int64_t{c.flag("largest")}}};
  return {c.write.several(2, "TopK", {c[0], c.list(1)}, attributes)[1]};
}

/// Each element's distance from the mean over `dims`, or from 0; and that mean.
std::pair<Name, Name> distances(Call& c, const Ints& dims) {
  if (!c.flag("centred")) return {c[0], like_input(c, 0)};
  const Name mean = c.write.reduced("ReduceMean", c[0], dims);
  return {c.write("Sub", {c[0], mean}), mean};
}

NameList write_dispersion(Call& c) {
  const Ints dims = c.dims();
  const Name d = distances(c, dims).first;
  const Name y = c.write("Div", {c.write.reduced("ReduceSum", c.write("Mul", {d, d}), dims), c.as(1, c.dtype(0))});
  return {c.flag("root") ? c.write("Sqrt", {y}) : y};
}

NameList write_standardize(Call& c) {
  const Ints dims = c.dims();
  const auto [d, mean] = distances(c, dims);
  const Name variance = c.write.reduced("ReduceMean", c.write("Mul", {d, d}), dims);
  const Name deviation = c.write("Sqrt", {c.write("Add", {variance, c.as(1, c.dtype(0))})});
  return {c.write("Div", {d, deviation}), mean, variance, deviation};
}

NameList write_squared_error(Call& c) {
  const Name d = c.write("Sub", c.all());
  return {c.write(c.flag("averaged") ? "ReduceMean" : "ReduceSum", {c.write("Mul", {d, d})}, {{"keepdims", 0}})};
}

}  // namespace

Translations elementwise_translations() {
  using R = NameList;
  return {
      {"abs", [](Call& c) { return direct(c, "Abs"); }},
      {"acos", [](Call& c) { return direct(c, "Acos"); }},
      {"acosh", [](Call& c) { return direct(c, "Acosh"); }},
      {"add", [](Call& c) { return on_numbers(c, "Add"); }},
      {"add_mask", [](Call& c) { return direct(c, "Add"); }},
      {"arg_extreme", write_arg_extreme},
      {"asin", [](Call& c) { return direct(c, "Asin"); }},
      {"asinh", [](Call& c) { return direct(c, "Asinh"); }},
      {"atan", [](Call& c) { return direct(c, "Atan"); }},
      {"atanh", [](Call& c) { return direct(c, "Atanh"); }},
      {"bitwise_and", [](Call& c) { return on_flags(c, "And"); }},
      {"bitwise_not", [](Call& c) { return on_flags(c, "Not"); }},
      {"bitwise_or", [](Call& c) { return on_flags(c, "Or"); }},
      {"bitwise_xor", [](Call& c) { return on_flags(c, "Xor"); }},
      {"bound", write_extreme},
      {"ceil", [](Call& c) { return rounded(c, "Ceil"); }},
      {"clamp_max", [](Call& c) { return on_numbers(c, "Min"); }},
      {"clamp_min", [](Call& c) { return on_numbers(c, "Max"); }},
      {"cos", [](Call& c) { return direct(c, "Cos"); }},
      {"cosh", [](Call& c) { return direct(c, "Cosh"); }},
      {"cumsum", [](Call& c) { return R{c.write("CumSum", {c[0], c.write.number(c.integer("dim"))})}; }},
      {"dispersion", write_dispersion},
      {"div", [](Call& c) { return direct(c, "Div"); }},
      {"divided_sum", write_divided_sum},
      {"elu", [](Call& c) { return R{c.write("Elu", {c[0]}, {{"alpha", c.constant(1).item<double>()}})}; }},
      {"eq", [](Call& c) { return direct(c, "Equal"); }},
      {"erf", [](Call& c) { return direct(c, "Erf"); }},
      {"exp", [](Call& c) { return direct(c, "Exp"); }},
      {"expm1", write_expm1},
      {"extreme", write_extreme},
      {"floor", [](Call& c) { return rounded(c, "Floor"); }},
      {"floor_divide", write_floor_divide},
      {"fmod", [](Call& c) { return R{c.write("Mod", c.all(), {{"fmod", 1}})}; }},
      {"ge", [](Call& c) { return on_numbers(c, "GreaterOrEqual"); }},
      {"gelu", write_gelu},
      {"gelu_tanh", write_gelu_tanh},
      {"gt", [](Call& c) { return on_numbers(c, "Greater"); }},
      {"hardsigmoid", [](Call& c) { return R{c.write("HardSigmoid", {c[0]}, {{"alpha", 1.0 / 6}})}; }},
      {"hardswish", [](Call& c) { return direct(c, "HardSwish"); }},
      {"isfinite", write_is_finite},
      {"isinf", [](Call& c) { return R{c.write("IsInf", {c.as(0, float64)})}; }},
      {"isnan", [](Call& c) { return R{c.write("IsNaN", {c.as(0, float32)})}; }},
      {"le", [](Call& c) { return on_numbers(c, "LessOrEqual"); }},
      {"leaky_relu", write_leaky_relu},
      {"log", [](Call& c) { return direct(c, "Log"); }},
      {"log10", [](Call& c) { return logarithm_to(c, 10); }},
      {"log1p", write_log1p},
      {"log2", [](Call& c) { return logarithm_to(c, 2); }},
      {"logsumexp", [](Call& c) { return R{c[1]}; }},
      {"lt", [](Call& c) { return on_numbers(c, "Less"); }},
      {"maximum", [](Call& c) { return on_numbers(c, "Max"); }},
      {"minimum", [](Call& c) { return on_numbers(c, "Min"); }},
      {"mul", [](Call& c) { return on_numbers(c, "Mul"); }},
      {"narrowing_cast", write_cast},
      {"ne", [](Call& c) { return R{c.write("Not", direct(c, "Equal"))}; }},
      {"neg", [](Call& c) { return direct(c, "Neg"); }},
      {"pow", [](Call& c) { return direct(c, "Pow"); }},
      {"prod", [](Call& c) { return R{c.write.reduced("ReduceProd", c[0], c.integer("dim"))}; }},
      {"ranking", write_ranking},
      {"reciprocal", [](Call& c) { return direct(c, "Reciprocal"); }},
      {"relu", [](Call& c) { return direct(c, "Relu"); }},
      {"remainder", write_remainder},
      {"round", [](Call& c) { return rounded(c, "Round"); }},
      {"rsqrt", [](Call& c) { return R{c.write("Reciprocal", direct(c, "Sqrt"))}; }},
      {"saturate_max", [](Call& c) { return direct(c, "Min"); }},
      {"saturate_min", [](Call& c) { return direct(c, "Max"); }},
      {"sigmoid", [](Call& c) { return direct(c, "Sigmoid"); }},
      {"sign", [](Call& c) { return direct(c, "Sign"); }},
      {"silu", [](Call& c) { return R{c.write("Mul", {c[0], c.write("Sigmoid", {c[0]})})}; }},
      {"sin", [](Call& c) { return direct(c, "Sin"); }},
      {"sinh", [](Call& c) { return direct(c, "Sinh"); }},
      {"softplus", [](Call& c) { return direct(c, "Softplus"); }},
      {"softsign", [](Call& c) { return direct(c, "Softsign"); }},
      {"sqrt", [](Call& c) { return direct(c, "Sqrt"); }},
      {"square", [](Call& c) { return R{c.write("Mul", {c[0], c[0]})}; }},
      {"squared_error", write_squared_error},
      {"standardize", write_standardize},
      {"sub", [](Call& c) { return direct(c, "Sub"); }},
      {"sum", write_sum},
      {"tan", [](Call& c) { return direct(c, "Tan"); }},
      {"tanh", [](Call& c) { return direct(c, "Tanh"); }},
      {"to", write_cast},
      {"trunc", write_trunc},
      {"weigh",
       [](Call& c) {
         const Name zero = like_input(c, 0);
         return R{c.write("Where", {c.write("Equal", {c[0], zero}), zero, c.write("Mul", c.all())})};
       }},
      {"where", write_where},
  };
}

}  // namespace topcell::onnx
