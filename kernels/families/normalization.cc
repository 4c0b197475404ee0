#include "kernels/families/normalization.h"

#include "kernels/families/normalization_table.h"

namespace topcell::kernels {

void layer_norm(const LayerNorm& norm, void* out, const void* bias, double epsilon) {
  normalization_table().forward(norm, out, bias, epsilon);
}

void layer_norm_gradient(const LayerNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out) {
  normalization_table().gradient(norm, d_x, d_weight, d_bias, d_out);
}

void channel_norm(const ChannelNorm& norm, void* out, void* variance, const void* bias, double epsilon) {
  channel_norm_table().forward(norm, out, variance, bias, epsilon);
}

void channel_norm_gradient(const ChannelNorm& norm, void* d_x, void* d_weight, void* d_bias, const void* d_out) {
  channel_norm_table().gradient(norm, d_x, d_weight, d_bias, d_out);
}

}  // namespace topcell::kernels
