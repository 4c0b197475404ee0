// Fourier transforms. A signal's last dimension has size 1 if it is real, and otherwise holds the two parts.

#include <topcell/fft.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {

#ifdef TOPCELL_SCIENCE

namespace {

/// In double precision, since one large frequency would otherwise drown the small ones in its rounding errors.
Tensor signal_in(const Tensor& x) {
  op::require(x.rank() >= 2 && (x.size(-1) == 1 || x.size(-1) == 2), "the last size of {} must be 1 or 2", x);
  const Tensors parts = unbind(in_dtype(x, float64), -1);
  return parts.size() == 1 ? parts[0] : complex(parts[0], parts[1]);
}

Tensor parts_of(const Tensor& y, DType dtype) {
  return in_dtype(is_complex(y.dtype()) ? view_as_real(y) : unsqueeze(y, -1), dtype);
}

}  // namespace

Operator bind_dft(NodeReader& node) {
  const bool is_inverse = node.flag("inverse");
  const auto transform =
      node.flag("onesided") ? (is_inverse ? fft::irfft : fft::rfft) : (is_inverse ? fft::ifft : fft::fft);
  return [transform, usual_axis = node.opset < 20 ? node.integer("axis", 1) : -2](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], in.has(2) ? setting(in[2], "the axis").item<int64_t>() : usual_axis);
    const Sizes length = in.has(1) ? Sizes{in[1]} : Sizes();
    return parts_of(transform(signal_in(in[0]), {length, dim}), in[0].dtype());
  };
}

Operator bind_stft(NodeReader& node) {
  op::require(node.has_input(2) || node.has_input(3), "needs a window or a frame's length");
  return [is_onesided = node.flag("onesided", true)](const Operands& in) -> Tensors {
    // PyTorch leaves out the last dimension of a real signal.
    const Tensor signal = signal_in(in[0].rank() == 2 ? unsqueeze(in[0], 2) : in[0]);
    const int64_t length = in.has(3) ? setting(in[3], "a frame's length").item<int64_t>() : in[2].numel();
    const StftOptions options{.hop_length = setting(in[1], "the step").item<int64_t>(),
                              .window = in.has(2) ? in_dtype(in[2], float64) : Tensor(),
                              .center = false,
                              .onesided = is_onesided};
    return parts_of(transpose(stft(signal, length, options)), in[0].dtype());
  };
}

#else

Operator bind_dft(NodeReader& /*node*/) { fail_without_science(); }

Operator bind_stft(NodeReader& /*node*/) { fail_without_science(); }

#endif

}  // namespace topcell::onnx
