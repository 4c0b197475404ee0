#include "support/program.h"

#include <CLI/CLI.hpp>
#include <iostream>

int run_program(int argc, char** argv, const char* about, const std::vector<Flag>& flags,
                const std::function<void()>& body) {
  CLI::App app(about);
  try {
    for (const Flag& flag : flags) {
      CLI::Option* option =
          std::visit([&](auto* value) { return app.add_option(flag.name, *value, flag.help); }, flag.value);
      option->capture_default_str()->required(flag.name[0] != '-');
      if (std::holds_alternative<int64_t*>(flag.value))
        option->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
      if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
    }
    app.parse(argc, argv);
    body();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
