#include "kernels/families/attention.h"

#include "kernels/families/attention_table.h"

namespace topcell::kernels {

void attend(const Attention& attention) { attention_table().forward(attention); }

void attend_gradient(const Attention& attention, View d_query, View d_key, View d_value, View d_out) {
  attention_table().gradient(attention, d_query, d_key, d_value, d_out);
}

void attend_mask_gradient(const Attention& attention, View d_mask, View d_out) {
  attention_table().mask_gradient(attention, d_mask, d_out);
}

}  // namespace topcell::kernels
