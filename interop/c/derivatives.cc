#include <topcell/detail/c_boundary.h>
#include <topcell/vmap.h>

using namespace topcell;
using namespace topcell::detail::c;

namespace {

MappedDims mapped_dims_from(const Ints& dims) {
  std::vector<std::optional<int64_t>> each;
  for (const int64_t dim : dims) each.push_back(dim == TOPCELL_UNMAPPED ? unmapped : std::optional(dim));
  return each;
}

VmapOptions vmap_options_from(const topcell_argument* options, size_t count) {
  Ints in_dims, out_dims;
  std::string randomness = "different";
  read_options("vmap", "in_dims, out_dims, randomness", options, count, {&in_dims, &out_dims, &randomness});
  if (randomness != "different" && randomness != "same") {
    reject("the randomness must be different or same, not '" + randomness + "'");
  }
  return {mapped_dims_from(in_dims), mapped_dims_from(out_dims),
          randomness == "same" ? Randomness::same : Randomness::different};
}

/// A function that gives the blocks of `derivative` in one list.
ListFunction in_one_list(std::vector<Tensors> (*derivative)(const ListFunction&, const Tensors&),
                         ListFunction function) {
  return [derivative, function = std::move(function)](const Tensors& inputs) {
    Tensors blocks;
    for (const Tensors& row : derivative(function, inputs)) {
      for (const Tensor& block : row) blocks.push_back(block);
    }
    return blocks;
  };
}

void give_product(ValueAndProduct<Tensors> (*derivative)(const ListFunction&, const Tensors&, const Tensors&),
                  topcell_function* function, const Tensors& inputs, const Tensors& vectors, topcell_list** values,
                  topcell_list** products) {
  checked(values, "values");
  checked(products, "products");
  const auto [value, product] = derivative(function_from(function, "function"), inputs, vectors);
  List first = list_of(value);
  *products = list_of(product).release();
  *values = first.release();
}

}  // namespace

topcell_status topcell_vmap(topcell_function* function, const topcell_argument* options, size_t option_count,
                            topcell_function** result) {
  return making(result, [&] {
    return [call = function_from(function, "function"), chosen = vmap_options_from(options, option_count)](
               const Tensors& inputs) { return vmap(std::cref(call), chosen, host_location())(inputs); };
  });
}

topcell_status topcell_grad(topcell_function* function, topcell_function** result) {
  return making(result, [&] { return grad(function_from(function, "function")); });
}

topcell_status topcell_jacobian(topcell_function* function, topcell_function** result) {
  return making(result, [&] { return in_one_list(jacobian, function_from(function, "function")); });
}

topcell_status topcell_jacfwd(topcell_function* function, topcell_function** result) {
  return making(result, [&] { return in_one_list(detail::forward_jacobian, function_from(function, "function")); });
}

topcell_status topcell_jacrev(topcell_function* function, topcell_function** result) {
  return making(result, [&] { return in_one_list(detail::reverse_jacobian, function_from(function, "function")); });
}

topcell_status topcell_hessian(topcell_function* function, topcell_function** result) {
  return making(result, [&] { return in_one_list(hessian, function_from(function, "function")); });
}

topcell_status topcell_vjp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* seeds, size_t seed_count, topcell_list** values,
                           topcell_list** products) {
  return guarded([&] {
    give_product(vjp, function, tensors_from(inputs, count, "inputs"),
                 optional_tensors_from(seeds, seed_count, "seeds"), values, products);
  });
}

topcell_status topcell_jvp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* tangents, size_t tangent_count, topcell_list** values,
                           topcell_list** products) {
  return guarded([&] {
    give_product(jvp, function, tensors_from(inputs, count, "inputs"),
                 tensors_from(tangents, tangent_count, "tangents"), values, products);
  });
}

topcell_status topcell_hvp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* tangents, size_t tangent_count, topcell_list** values,
                           topcell_list** products) {
  return guarded([&] {
    give_product(hvp, function, tensors_from(inputs, count, "inputs"),
                 tensors_from(tangents, tangent_count, "tangents"), values, products);
  });
}

topcell_status topcell_gradcheck(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                                 const topcell_argument* options, size_t option_count, char** mismatch) {
  return guarded([&] {
    checked(mismatch, "mismatch");
    GradcheckOptions chosen;
    read_options("gradcheck", "eps, atol, rtol", options, option_count, {&chosen.eps, &chosen.atol, &chosen.rtol});
    give_text(gradcheck(function_from(function, "function"), tensors_from(inputs, count, "inputs"), chosen).mismatch,
              mismatch);
  });
}
