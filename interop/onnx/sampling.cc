// Images at coordinates from -1 to 1.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {

// Each point (x, y, z, 1) of an even grid is multiplied by its sample's matrix. The sizes list x last.
Operator bind_affine_grid(NodeReader& node) {
  return [aligns_corners = node.flag("align_corners")](const Operands& in) -> Tensors {
    const auto axes = static_cast<int>(in[1].numel()) - 2;
    op::require((axes == 2 || axes == 3) && in[0].rank() == 3, "needs a batch of matrices, and 4 or 5 sizes");
    Tensor matrices = in[0];
    for (int axis = 0; axis < axes; ++axis) matrices = unsqueeze(matrices, 1);
    Tensor points = select(matrices, -1, axes);
    for (int axis = 0; axis < axes; ++axis) {
      const Tensor count = entry(in[1], 1 + axes - axis);
      const Tensor gaps = count - 1;
      const Tensor from_centre = arange(count, {float64}) * 2 - gaps;
      const Tensor coordinates = to(from_centre / (aligns_corners ? maximum(gaps, 1) : count), in[0].dtype());
      const Tensor column = select(matrices, -1, axis);
      points += column * with_trailing_dims(coordinates, axis + 1);
    }
    return points;
  };
}

#ifdef TOPCELL_SCIENCE

Operator bind_grid_sample(NodeReader& node) {
  // Opset 20 renamed the modes, and PyTorch writes either name.
  const std::string_view mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const GridSampleOptions options{mode == "nearest"         ? Interpolation::nearest
                                  : mode.ends_with("cubic") ? Interpolation::bicubic
                                                            : Interpolation::bilinear,
                                  padding == "zeros"    ? GridPadding::zeros
                                  : padding == "border" ? GridPadding::border
                                                        : GridPadding::reflection,
                                  node.flag("align_corners")};
  return [options](const Operands& in) -> Tensors {
    const DType real = promote_types(in[0].dtype(), in[1].dtype());
    const Tensor x = in_dtype(in[0], real);
    return in_dtype(grid_sample(x, in_dtype(in[1], real), options), in[0].dtype());
  };
}

#else

Operator bind_grid_sample(NodeReader& /*node*/) { fail_without_science(); }

#endif

}  // namespace topcell::onnx
