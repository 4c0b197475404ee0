#include "interop/c/gradients.h"

#include <topcell/detail/c_boundary.h>
#include <topcell/optim/clipping.h>

using namespace topcell;
using namespace topcell::detail::c;

topcell_status topcell_gradients_create(topcell_tensor* const* wrt, topcell_tensor* const* values, size_t count,
                                        topcell_gradients** result) {
  return guarded([&] {
    checked(result, "result");
    *result = new topcell_gradients{
        Gradients(tensors_from(wrt, count, "wrt"), optional_tensors_from(values, count, "values"))};
  });
}

void topcell_gradients_release(topcell_gradients* gradients) { delete gradients; }

topcell_status topcell_gradients_values(topcell_gradients* gradients, bool zeros, topcell_list** result) {
  return listing(result, [&] {
    checked(gradients, "gradients");
    return list_of(zeros ? gradients->values() : gradients->reached_values());
  });
}

topcell_status topcell_clip_grad_norm(topcell_gradients* gradients, double max_norm, double norm_type, double* result) {
  return guarded([&] {
    checked(result, "result");
    *result = optim::clip_grad_norm(*checked(gradients, "gradients"), max_norm, norm_type);
  });
}

topcell_status topcell_clip_grad_value(topcell_gradients* gradients, double clip_value) {
  return guarded([&] { optim::clip_grad_value(*checked(gradients, "gradients"), clip_value); });
}
