/* Fits z = sin(3x) * y in plain C. The samples stay in C arrays, and the short last batch causes one rebuild. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <topcell/c.h>

enum { SAMPLES = 1000, BATCH = 64, HIDDEN = 32, EPOCHS = 30, PARAMETERS = 4, MOST_HELD = 16 };

static float points[SAMPLES][2];
static float heights[SAMPLES][1];

static void check(topcell_status status) {
  if (status == TOPCELL_OK) return;
  fprintf(stderr, "error: %s\n", topcell_last_error());
  exit(EXIT_FAILURE);
}

/* The tensors of one step, which are released together. */
static topcell_tensor* held[MOST_HELD];
static size_t held_count;

static topcell_tensor* hold(topcell_tensor* tensor) { return held[held_count++] = tensor; }

static void release_held(void) {
  while (held_count > 0) topcell_tensor_release(held[--held_count]);
}

static topcell_tensor* call(const char* name, size_t count, const topcell_argument* arguments) {
  topcell_tensor* result = NULL;
  check(topcell_call(name, arguments, count, &result, 1, NULL));
  return hold(result);
}

static topcell_argument tensor(topcell_tensor* value) { return topcell_arg_tensor(NULL, value); }

static topcell_tensor* rows_of(const float* first, int64_t rows, int64_t columns) {
  topcell_tensor* result = NULL;
  check(topcell_tensor_wrap(first, TOPCELL_FLOAT32, (int64_t[]){rows, columns}, NULL, 2, true, NULL, NULL, &result));
  return hold(result);
}

/* Makes a layer's weight and bias. */
static void make_layer(int64_t inputs, int64_t outputs, topcell_tensor** layer) {
  const int64_t shape[] = {outputs, inputs};
  topcell_tensor* noise = call("randn", 1, (topcell_argument[]){topcell_arg_integers("shape", shape, 2)});
  topcell_tensor* weight =
      call("div", 2, (topcell_argument[]){tensor(noise), topcell_arg_real(NULL, sqrt((double)inputs))});
  topcell_tensor* bias = call("zeros", 1, (topcell_argument[]){topcell_arg_integer("shape", outputs)});
  check(topcell_parameter(weight, "weight", &layer[0]));
  check(topcell_parameter(bias, "bias", &layer[1]));
  release_held();
}

static topcell_tensor* apply_layer(topcell_tensor* const* layer, topcell_tensor* x) {
  return call("linear", 3, (topcell_argument[]){tensor(x), tensor(layer[0]), topcell_arg_tensor("bias", layer[1])});
}

static topcell_tensor* loss_of(topcell_tensor* const* parameters, topcell_tensor* x, topcell_tensor* z) {
  topcell_tensor* hidden = call("tanh", 1, (topcell_argument[]){tensor(apply_layer(parameters, x))});
  return call("mse_loss", 2, (topcell_argument[]){tensor(apply_layer(parameters + 2, hidden)), tensor(z)});
}

static void train_step(topcell_cell* cell, topcell_optimizer* optimizer, topcell_tensor* const* parameters, int first,
                       int rows) {
  topcell_tensor* const batch[] = {rows_of(points[first], rows, 2), rows_of(heights[first], rows, 1)};
  topcell_tape* tape = NULL;
  check(topcell_tape_open(cell, batch, 2, &tape));
  topcell_tensor* loss = loss_of(parameters, batch[0], batch[1]);
  topcell_tensor* gradients[PARAMETERS];
  check(topcell_tape_gradient(tape, &loss, NULL, 1, parameters, PARAMETERS, 0, gradients));
  topcell_tape_release(tape);
  for (int i = 0; i < PARAMETERS; ++i) hold(gradients[i]);
  check(topcell_optimizer_step(optimizer, parameters, gradients, PARAMETERS));
  release_held();
}

static double whole_loss(topcell_tensor* const* parameters) {
  double loss = 0;
  check(
      topcell_tensor_item(loss_of(parameters, rows_of(points[0], SAMPLES, 2), rows_of(heights[0], SAMPLES, 1)), &loss));
  release_held();
  return loss;
}

static void print_text(topcell_status (*describe)(topcell_cell*, char**), topcell_cell* cell) {
  char* text = NULL;
  check(describe(cell, &text));
  fputs(text, stdout);
  topcell_text_release(text);
}

int main(void) {
  for (int i = 0; i < SAMPLES; ++i) {
    points[i][0] = (float)sin(i);
    points[i][1] = (float)cos(1.7 * i);
    heights[i][0] = sinf(3 * points[i][0]) * points[i][1];
  }

  topcell_tensor* parameters[PARAMETERS];
  make_layer(2, HIDDEN, parameters);
  make_layer(HIDDEN, 1, parameters + 2);
  topcell_optimizer* adam = NULL;
  check(topcell_optimizer_create("adam", parameters, PARAMETERS, (topcell_argument[]){topcell_arg_real("lr", 0.03)}, 1,
                                 &adam));
  topcell_cell* cell = NULL;
  check(topcell_cell_create("train", NULL, 0, &cell));

  const double before = whole_loss(parameters);
  for (int epoch = 0; epoch < EPOCHS; ++epoch) {
    for (int first = 0; first < SAMPLES; first += BATCH) {
      train_step(cell, adam, parameters, first, SAMPLES - first < BATCH ? SAMPLES - first : BATCH);
    }
  }
  print_text(topcell_cell_explain, cell);
  print_text(topcell_cell_stats_text, cell);
  printf("loss: %.4f before, %.4f after\n", before, whole_loss(parameters));

  topcell_cell_release(cell);
  topcell_optimizer_release(adam);
  for (int i = 0; i < PARAMETERS; ++i) topcell_tensor_release(parameters[i]);
  return EXIT_SUCCESS;
}
