// Learns to predict one column of a CSV file from the others. A fifth of the rows is held out for the score.

#include <topcell/topcell.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <set>
#include <sstream>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

struct TabularFlags {
  std::string file, target;
  std::string task = "auto";
  int64_t epochs = 30, seed = 0;
  std::string decimal, encoding, skip_rows;
};

tc::CsvOptions csv_options(const TabularFlags& flags) {
  tc::CsvOptions options{.encoding = flags.encoding};
  if (!flags.decimal.empty()) options.decimal = flags.decimal[0];
  if (flags.skip_rows.empty()) return options;
  tc::Ints skipped;
  std::istringstream list(flags.skip_rows);
  for (int64_t row = 0; list >> row;) skipped.push_back(row);
  if (!list.eof()) throw tc::Error("--skip-rows takes numbers with spaces between them, such as \"1 2 40\"");
  options.skip_rows = skipped;
  return options;
}

int64_t count_true(const tc::Tensor& flags) { return flags.sum().item<int64_t>(); }

/// As a column of names or dates has.
bool has_too_many_texts(const tc::Table& table, const tc::Labels& labels) {
  return std::ssize(labels.names) > std::min<int64_t>(100, table.size() / 2);
}

/// Among texts, these are labels like any other. But R and spreadsheets write them for a target that is missing.
tc::Labels without_missing(const tc::Labels& labels) {
  const std::set<std::string> missing{"NA", "N/A", "#N/A"};
  std::vector<std::string> names;
  std::vector<int64_t> new_indices{-1};
  for (const std::string& name : labels.names) {
    new_indices.push_back(missing.contains(name) ? -1 : std::ssize(names));
    if (!missing.contains(name)) names.push_back(name);
  }
  return {tc::tensor(new_indices)(labels.indices + 1), names};
}

/// The column to predict.
struct Target {
  tc::Tensor values;  // the indices of classes, or numbers
  tc::Tensor is_known;
  std::vector<std::string> classes = {};  // none for numbers
};

/// Unless the task is given, text is classes, and so are up to ten different whole numbers.
Target read_target(const tc::Table& table, const std::string& name, const std::string& task) {
  const tc::Labels labels = without_missing(table.labels(name));
  Target as_classes{labels.indices, labels.indices >= 0, labels.names};
  if (task == "classify") return as_classes;
  if (task == "auto" && !table.is_numeric(name)) {
    if (!has_too_many_texts(table, labels)) return as_classes;
    throw tc::Error("'" + name + "' has too many different texts to be classes; to insist, give --task classify");
  }

  const tc::Tensor numbers = table.numbers(name, {tc::float64});
  const bool are_whole = count_true(numbers > tc::floor(numbers)) == 0;
  if (task == "auto" && are_whole && labels.names.size() <= 10) return as_classes;
  return {numbers, tc::isfinite(numbers)};
}

/// Gives the known numbers mean 0 and deviation 1 over the training rows, and gives 0 for the others.
tc::Tensor standardized(const tc::Tensor& column, const tc::Tensor& training) {
  const tc::Tensor sample = column(training), known = sample(tc::isfinite(sample));
  const tc::Tensor scaled = (column - known.mean()) / tc::stddev(known);
  return tc::where(tc::isfinite(scaled), scaled, 0).to(tc::float32).unsqueeze(1);
}

/// What the net sees of a column: one input for numbers, and one for each different text. It may be nothing.
tc::Tensor inputs_of(const tc::Table& table, const std::string& name, const tc::Tensor& training) {
  // In a file that is sorted by the target, the number of a row would give the target away.
  const std::set<std::string> names_of_row_numbers{"#1", "Unnamed: 0", "index", "id", "Id", "ID"};
  if (names_of_row_numbers.contains(name) && std::ssize(table.labels(name).names) == table.size()) {
    std::cout << name << ": left out, since it numbers the rows\n";
    return tc::zeros({table.size(), 0});
  }
  if (table.is_numeric(name)) {
    const tc::Tensor numbers = table.numbers(name, {tc::float64});
    const int64_t empty = table.size() - count_true(tc::isfinite(numbers));
    if (empty > 0) std::cout << name << ": filled " << empty << " empty or infinite cells with the mean\n";
    return standardized(numbers, training);
  }
  const tc::Labels labels = table.labels(name);
  const auto& [indices, texts] = labels;
  if (has_too_many_texts(table, labels)) {
    std::cout << name << ": left out, since it has " << texts.size() << " different texts\n";
    return tc::zeros({table.size(), 0});
  }
  const int64_t empty = count_true(indices < 0);
  if (empty > 0) std::cout << name << ": filled " << empty << " empty cells with a class of their own\n";
  return tc::one_hot(indices + 1, std::ssize(texts) + 1).to(tc::float32);
}

tc::Tensor inputs_beside(const tc::Table& table, const std::string& target, const tc::Tensor& training) {
  tc::Tensors columns{tc::zeros({table.size(), 0})};
  for (const std::string& name : table.names()) {
    if (name != target) columns.push_back(inputs_of(table, name, training));
  }
  tc::Tensor inputs = tc::cat(columns, 1);
  if (inputs.size(1) == 0) throw tc::Error("there is no column to predict '" + target + "' from");
  return inputs;
}

nn::Sequential trained_net(const tc::Tensor& inputs, const tc::Tensor& targets, int64_t classes, int64_t epochs) {
  nn::Sequential net{nn::Linear(inputs.size(1), 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(),
                     nn::Linear(64, std::max<int64_t>(classes, 1))};
  tc::optim::AdamW adamw(net.parameters(), {.lr = 2e-3});
  tc::Cell train("train");
  for (nn::Loader batches({inputs, targets}, {.batch_size = 64, .shuffle = true}); batches.epoch() < epochs;) {
    Progress progress(batches.epoch() + 1, epochs, batches.size());
    for (const auto& [x, y] : batches) {
      tc::Tape tape(train, {x, y});
      const tc::Tensor loss = classes > 0 ? tc::cross_entropy(net(x), y) : tc::mse_loss(net(x), y);
      adamw.step(tape.gradient(loss, net.parameters()));
      progress.step(loss.item<double>());
    }
  }
  return net;
}

void train_on_table(const TabularFlags& flags) {
  if (flags.target.empty()) throw tc::Error("give the column to predict, as --target COLUMN");
  const tc::Table table = tc::read_csv(flags.file, csv_options(flags));
  const std::string& name = table.names()[table.position(flags.target)];
  const Target target = read_target(table, name, flags.task);

  const tc::Tensor known = tc::nonzero(target.is_known).flatten();
  const int64_t rows = known.numel();
  if (rows < table.size()) std::cout << name << ": dropped " << table.size() - rows << " rows that have no value\n";
  if (rows < 10) throw tc::Error(flags.file + ": needs at least 10 rows with a value in '" + name + "'");
  tc::manual_seed(flags.seed);
  const tc::Tensor order = known(tc::randperm(rows));
  const tc::Tensor held_out = order(tc::Slice(0, rows / 5)), training = order(tc::Slice(rows / 5));

  const tc::Tensor x = inputs_beside(table, name, training);
  const int64_t classes = std::ssize(target.classes);
  const tc::Tensor y = classes > 0 ? target.values : standardized(target.values, training);
  std::cout << "training on " << training.numel() << " rows, to predict " << (classes > 0 ? "one of" : "a number");
  for (const std::string& label : target.classes) std::cout << " '" << label << "'";
  std::cout << '\n';
  const nn::Sequential net = trained_net(x(training), y(training), classes, flags.epochs);

  const tc::Tensor predicted = net(x(held_out)), truth = y(held_out);
  if (classes > 0) {
    std::printf("test accuracy: %.4f\n", 1.0 * count_true(tc::argmax(predicted, 1) == truth) / truth.numel());
  } else {
    const tc::Tensor unexplained = tc::mse_loss(predicted, truth) / tc::square(truth - truth.mean()).mean();
    std::printf("test R squared: %.4f\n", 1 - unexplained.item<double>());
  }
}

int main(int argc, char** argv) {
  TabularFlags flags;
  return run_program(argc, argv, "Learns to predict one column of a table from the others.",
                     {{"FILE", &flags.file, "A CSV file with a header"},
                      {"--target", &flags.target, "The column to predict"},
                      {"--task", &flags.task, "Whether that holds classes or numbers", {"auto", "classify", "regress"}},
                      {"--epochs", &flags.epochs, "Passes over the training rows"},
                      {"--seed", &flags.seed, "Seed of everything random"},
                      {"--decimal", &flags.decimal, "The decimal mark, if the file leaves it open", {".", ","}},
                      {"--encoding", &flags.encoding, "The file's encoding, such as WINDOWS-1252"},
                      {"--skip-rows", &flags.skip_rows, "The rows to leave out, such as \"1 2 40\", or 0 for none"}},
                     [&] { train_on_table(flags); });
}
