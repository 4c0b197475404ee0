/* Trains one number towards 3, through the C API. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <topcell/c.h>
#include <topcell/version.h>

static void check(topcell_status status) {
  if (status == TOPCELL_OK) return;
  fprintf(stderr, "%s\n", topcell_last_error());
  exit(1);
}

static topcell_tensor* number(float value) {
  topcell_tensor* tensor;
  check(topcell_tensor_from_memory(&value, TOPCELL_FLOAT32, NULL, 0, &tensor));
  return tensor;
}

int main(void) {
  const topcell_argument rate = topcell_arg_real("lr", 0.25);
  topcell_tensor *start = number(0), *target = number(3), *weight;
  topcell_optimizer* sgd;
  topcell_cell* cell;
  double learned;
  check(topcell_parameter(start, "weight", &weight));
  check(topcell_optimizer_create("sgd", &weight, 1, &rate, 1, &sgd));
  check(topcell_cell_create("train", NULL, 0, &cell));
  for (int step = 0; step < 20; ++step) {
    const topcell_argument operands[] = {topcell_arg_tensor(NULL, weight), topcell_arg_tensor(NULL, target)};
    topcell_tensor *loss, *gradient;
    topcell_tape* tape;
    check(topcell_tape_open(cell, NULL, 0, &tape));
    check(topcell_call("mse_loss", operands, 2, &loss, 1, NULL));
    check(topcell_tape_gradient(tape, &loss, NULL, 1, &weight, 1, 0, &gradient));
    check(topcell_optimizer_step(sgd, &weight, &gradient, 1));
    topcell_tensor_release(gradient);
    topcell_tensor_release(loss);
    topcell_tape_release(tape);
  }
  check(topcell_tensor_item(weight, &learned));
  printf("Topcell %s, from C, learned %.3f\n", topcell_version(), learned);
  return learned > 2.999 && learned < 3.001 && strcmp(topcell_version(), TOPCELL_VERSION) == 0 ? 0 : 1;
}
