#pragma once

// The subcommands of `topcell`. Each reports a failure by throwing.

#include <cstdint>
#include <string>
#include <vector>

namespace topcell::command {

struct InfoOptions {
  /// Lists the ops instead.
  bool ops = false;
  /// Gives their whole signatures, as one JSON array.
  bool json = false;
};

/// Prints the version, the instruction set in use and the thread count.
void info(const InfoOptions& options);

struct ShowOptions {
  std::string file;
  /// Prints every element, as one JSON object from name to tensor.
  bool json = false;
};

/// Lists a file's tensors with their shapes and ranges.
void show(const ShowOptions& options);

struct ConvertOptions {
  std::string input;
  /// A folder if it is one, ends in a slash or has no extension.
  std::string output;
  int64_t shard_bytes = INT64_MAX;
};

/// Writes the tensors of a file or a model's folder in the format that the output's name picks.
void convert(const ConvertOptions& options);

struct RunOptions {
  std::string graph;
  std::vector<std::string> inputs;
  std::string outputs;
  /// Adds the gradient of the sum of the first output by each floating parameter.
  bool grad = false;
  /// Skips the tensors that the graph has no name for, which are otherwise an error.
  bool ignore_extra = false;
  /// If not empty, the folder that gets the graph's summaries.
  std::string logdir;
};

/// Runs a graph on the tensors that have its parameters' names.
void run(const RunOptions& options);

struct ReplayOptions {
  /// A path, or `-` for standard input.
  std::string trace;
  /// Answers in JSON, in place of the table.
  bool results = false;
  /// Compares the caching policies on the whole trace, in place of the table.
  bool compare = false;
  /// Runs each step's ops as a jitted function.
  bool jit = false;
  /// Maps each step over three copies of its inputs.
  bool vmap = false;
  /// Builds the gradients in forward mode.
  bool forward = false;
  /// If not empty, the folder that gets the cells' graphs after the last step.
  std::string dump_graphs;
};

/// Runs the steps of a trace, up to its first malformed line. A step that throws fails it at the end, except under
/// `results`, where the error is that step's answer.
void replay(const ReplayOptions& options);

struct ReportOptions {
  std::string trace;
  /// A path, or `-` for standard output.
  std::string output;
};

/// Runs the steps of a trace, and writes a page about them.
void report(const ReportOptions& options);

struct GraphOptions {
  std::string file;
  /// Prints the gradient graph of the file's entry function in its place.
  bool grad = false;
  /// Prints for Graphviz.
  bool dot = false;
};

/// Checks a text graph, and prints it with the types that can be inferred.
void graph(const GraphOptions& options);

}  // namespace topcell::command
