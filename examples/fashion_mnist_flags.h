#pragma once

#include "support/program.h"

struct Flags {
  int64_t epochs = 5;
  int64_t seed = 0;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string model = "mlp";
  std::string checkpoint;
  std::string logdir;
};

inline int run_with_flags(int argc, char** argv, void (*body)(const Flags&)) {
  Flags flags;
  return run_program(argc, argv, "Trains a classifier on Fashion-MNIST.",
                     {{"--epochs", &flags.epochs, "Passes over the training set, a checkpoint's included"},
                      {"--seed", &flags.seed, "Seed of the weights and the shuffles"},
                      {"--data", &flags.data, "Folder of the four IDX files"},
                      {"--model", &flags.model, "Three dense layers, or two convolutions", {"mlp", "cnn"}},
                      {"--checkpoint", &flags.checkpoint, "File to save after each epoch, and to resume from"},
                      {"--logdir", &flags.logdir, "Folder for TensorBoard's event files"}},
                     [&] { body(flags); });
}
