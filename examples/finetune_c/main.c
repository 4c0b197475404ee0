/* Fine-tunes an ONNX model in plain C, by least squares, and saves it.

     finetune_c MODEL.onnx DATA OUT.onnx

   DATA is a tensor file, such as `numpy.savez` writes, with the model's inputs as `x` and the wanted outputs as `y`. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <topcell/c/files.h>
#include <topcell/c/onnx.h>

enum { BATCH = 32, EPOCHS = 20 };

static void fail(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(topcell_status status) {
  if (status != TOPCELL_OK) fail(topcell_last_error());
}

static topcell_tensor* named(const topcell_list* data, const char* name) {
  for (size_t i = 0; i < data->count; ++i) {
    if (strcmp(data->names[i], name) == 0) return data->tensors[i];
  }
  fail("the data must have the tensors x and y");
  return NULL;
}

static topcell_tensor* batch_of(topcell_tensor* all, int64_t first) {
  const topcell_index_entry rows = {TOPCELL_INDEX_SLICE, first, first + BATCH, 1, NULL};
  topcell_tensor* batch = NULL;
  check(topcell_index(all, &rows, 1, &batch));
  return batch;
}

static topcell_tensor* loss_of(topcell_function* model, topcell_tensor* x, topcell_tensor* y) {
  topcell_list* outputs = NULL;
  check(topcell_function_call(model, &x, 1, &outputs));
  const topcell_argument operands[] = {topcell_arg_tensor(NULL, outputs->tensors[0]), topcell_arg_tensor(NULL, y)};
  topcell_tensor* loss = NULL;
  check(topcell_call("mse_loss", operands, 2, &loss, 1, NULL));
  topcell_list_release(outputs);
  return loss;
}

static void print_loss(const char* when, topcell_function* model, topcell_tensor* x, topcell_tensor* y) {
  check(topcell_onnx_train(model, false));
  topcell_tensor* loss = loss_of(model, x, y);
  double value = 0;
  check(topcell_tensor_item(loss, &value));
  printf("loss %s: %.6f\n", when, value);
  topcell_tensor_release(loss);
}

static void train_step(topcell_cell* cell, topcell_optimizer* optimizer, topcell_function* model,
                       const topcell_list* parameters, topcell_tensor* const* batch) {
  topcell_tape* tape = NULL;
  check(topcell_tape_open(cell, batch, 2, &tape));
  topcell_tensor* loss = loss_of(model, batch[0], batch[1]);
  topcell_gradients* gradients = NULL;
  check(topcell_tape_gradients(tape, &loss, NULL, 1, parameters->tensors, parameters->count, 0, &gradients));
  check(topcell_optimizer_apply(optimizer, gradients));
  topcell_gradients_release(gradients);
  topcell_tensor_release(loss);
  topcell_tape_release(tape);
}

static void train(topcell_function* model, topcell_tensor* x, topcell_tensor* y) {
  topcell_list* parameters = NULL;
  check(topcell_onnx_parameters(model, &parameters));
  const topcell_argument lr = topcell_arg_real("lr", 0.01);
  topcell_optimizer* adam = NULL;
  check(topcell_optimizer_create("adam", parameters->tensors, parameters->count, &lr, 1, &adam));
  topcell_cell* cell = NULL;
  check(topcell_cell_create("finetune", NULL, 0, &cell));
  int64_t rows = 0;
  check(topcell_tensor_size(x, 0, &rows));

  check(topcell_onnx_train(model, true));
  for (int epoch = 0; epoch < EPOCHS; ++epoch) {
    for (int64_t first = 0; first < rows; first += BATCH) {
      topcell_tensor* const batch[] = {batch_of(x, first), batch_of(y, first)};
      train_step(cell, adam, model, parameters, batch);
      topcell_tensor_release(batch[0]);
      topcell_tensor_release(batch[1]);
    }
  }

  char* stats = NULL;
  check(topcell_cell_stats_text(cell, &stats));
  fputs(stats, stdout);
  topcell_text_release(stats);
  topcell_cell_release(cell);
  topcell_optimizer_release(adam);
  topcell_list_release(parameters);
}

int main(int count, char** arguments) {
  if (count != 4) fail("usage: finetune_c MODEL.onnx DATA OUT.onnx");
  topcell_function* model = NULL;
  check(topcell_onnx_load(arguments[1], NULL, 0, &model));
  topcell_list* data = NULL;
  check(topcell_read_tensors(arguments[2], &data));
  topcell_tensor* x = named(data, "x");
  topcell_tensor* y = named(data, "y");

  print_loss("before", model, x, y);
  train(model, x, y);
  print_loss("after", model, x, y);
  check(topcell_onnx_save(arguments[3], model, NULL, 0));

  topcell_list_release(data);
  topcell_function_release(model);
  return EXIT_SUCCESS;
}
